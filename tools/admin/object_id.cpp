#include "tools/admin/object_id.h"

#include <charconv>
#include <cstdio>

#include "tools/admin/failure.h"
#include "tools/common/escape.h"

namespace redat::admin {

std::optional<ObjectId> ObjectId::parse(std::string_view text) {
  ObjectId id;
  const char* next = text.data();
  const char* const end = next + text.size();
  const auto take = [&](auto& number, int base) {
    next = std::from_chars(next, end, number, base).ptr;
    if (next != end) ++next;
  };
  take(id.pid, 10);
  take(id.random, 16);
  take(id.adapter, 10);
  take(id.object, 10);
  // Each id has one spelling, so this checks the separators and the ranges too.
  if (id.text() != text) return std::nullopt;
  return id;
}

ObjectId ObjectId::require(std::string_view text) {
  if (const auto id = parse(text)) return *id;
  throw Failure(Code::invalid_argument, "'" + tools::escape(text.substr(0, 80)) +
                                            "' is not an id; an id looks like 4242-3fa9c2d1.1.7");
}

std::string ObjectId::text() const {
  char process[24];
  std::snprintf(process, sizeof process, "%u-%08x", pid, random);
  std::string text = process;
  if (adapter != 0) text.append(".").append(std::to_string(adapter));
  if (adapter != 0 && object != 0) text.append(".").append(std::to_string(object));
  return text;
}

}  // namespace redat::admin
