// Which adapters there are, and which library serves each: the lines of dat.conf, then the built-in ones.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "conf/dat_conf.h"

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

struct Listing {
  std::vector<Key> keys;
  std::set<std::string> built_in;  // the names that no line gives
  bool selected = false;           // by REDAT_ADAPTERS
};

// Every adapter of this API version once, in order.
Listing list_adapters(conf::Version served);

// An open, as the program asked for it.
struct Request {
  conf::Version served;  // by the library that it called
  Key key;
  std::optional<std::string> replaced{};  // the program's own name, if REDAT_ADAPTER has given the key's
  bool chosen = false;                    // the program has its name from a listing that was redat's choice
};

// The sources that match, in the order to try them. Throws Failure, with the reason, if there is none.
std::vector<Source> find_sources(const Request& request);

}  // namespace redat::dat
