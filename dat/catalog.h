// Which adapters there are, and which library serves each: the lines of dat.conf, then the built-in ones.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace redat::dat {

// What identifies an adapter to the registry.
struct Key {
  std::string name;
  std::uint32_t major = 0;
  std::uint32_t minor = 0;
  bool thread_safe = false;

  auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it
};

// One way to serve an adapter.
struct Source {
  Key key;
  std::string library;
  std::string parameters;  // for dat_provider_init
  bool is_redat = false;
};

// Every adapter once, in order.
std::vector<Key> list_adapters();

// The sources that match, in the order to try them. Throws Failure, with the reason, if there is none.
std::vector<Source> find_sources(const Key& wanted);

}  // namespace redat::dat
