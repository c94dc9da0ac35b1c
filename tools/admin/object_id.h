#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace redat::admin {

// "PID-RANDOM[.ADAPTER[.OBJECT]]": a process, one of its adapters, or one of that adapter's objects.
struct ObjectId {
  uint32_t pid = 0;
  uint32_t random = 0;
  uint64_t adapter = 0;
  uint64_t object = 0;

  static std::optional<ObjectId> parse(std::string_view text);
  // Throws Failure for what is not an id.
  static ObjectId require(std::string_view text);
  std::string text() const;

  ObjectId process() const { return {pid, random, 0, 0}; }
  ObjectId with_object(uint64_t number) const { return {pid, random, adapter, number}; }
  // Whether `other` is this, or something inside it.
  bool holds(const ObjectId& other) const {
    return *this == other || *this == other.with_object(0) || *this == other.process();
  }
  auto operator<=>(const ObjectId&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 errs
};

}  // namespace redat::admin
