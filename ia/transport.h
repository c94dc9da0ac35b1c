// The registry of transports. Each adds itself from its own folder:
//
//   const TransportEntry entry({.name = "example", .open = open_example, .built_ins = list_examples});
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ia/adapter.h"

namespace redat::ia {

// An adapter that needs no dat.conf line.
struct BuiltIn {
  std::string name;
  std::string device;
};

struct Transport {
  std::string_view name;  // as in "transport=NAME"
  std::unique_ptr<Adapter> (*open)(const AdapterContext& context);
  std::vector<BuiltIn> (*built_ins)();
  int rank = 0;  // the lowest is listed first; 0 serves the lines that name no transport
  std::string_view stock_settings = "DAPL_DBG_";  // the prefix of the stock variables to warn of if unread
};

struct TransportEntry {
  explicit TransportEntry(const Transport& transport);
};

// By rank.
const std::vector<Transport>& transports();

// An empty name gives that of rank 0. Throws, naming the choices, if there is none.
const Transport& transport_named(std::string_view name);

}  // namespace redat::ia
