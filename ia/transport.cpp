#include "ia/transport.h"

#include <algorithm>

#include "ia/os/error.h"

namespace redat::ia {
namespace {

// Never destroyed: an exit handler of the application may still open an adapter.
std::vector<Transport>& all() {
  static auto* const list = new std::vector<Transport>;
  return *list;
}

}  // namespace

TransportEntry::TransportEntry(const Transport& transport) {
  const auto later = [&](const Transport& other) { return other.rank > transport.rank; };
  all().insert(std::find_if(all().begin(), all().end(), later), transport);
}

const std::vector<Transport>& transports() { return all(); }

const Transport& transport_named(std::string_view name) {
  std::string choices;
  for (const Transport& transport : all()) {
    if (name.empty() ? transport.rank == 0 : transport.name == name) return transport;
    choices += (choices.empty() ? "" : ", ") + std::string(transport.name);
  }
  fail(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1,
       "there is no transport \"" + std::string(name) + "\"; the choices are " + choices);
}

}  // namespace redat::ia
