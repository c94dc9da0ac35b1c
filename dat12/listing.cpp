#include "dat12/listing.h"

#include <net/route.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "conf/descriptors.h"

namespace redat::dat12 {
namespace {

using dat::Key;

constexpr std::string_view kVerbs = "redat-verbs-";
constexpr std::string_view kSoftware = "redat-soft";

using Opens = std::function<bool(const Key& key)>;

// The software adapters through which IPv4 reaches other hosts: those of a default route, and the others.
std::array<std::vector<std::string>, 2> routed_adapters() {
  const conf::StandardDescriptorsFilled filled;
  std::array<std::vector<std::string>, 2> interfaces;
  std::ifstream routes("/proc/thread-self/net/route");
  if (!routes) routes.open("/proc/self/net/route");  // before Linux 3.17
  for (std::string line; std::getline(routes, line);) {
    std::string name, unused, mask;
    unsigned flags = 0;
    std::istringstream(line) >> name >> unused >> unused >> std::hex >> flags >> unused >> unused >> unused >>
        mask;
    if ((flags & RTF_UP) == 0) continue;
    interfaces[mask == "00000000" ? 0 : 1].push_back(std::string(kSoftware) + '-' + name);
  }
  return interfaces;
}

// One is enough: it takes shared memory where that reaches, and TCP elsewhere.
std::vector<Key> software_adapter(const std::vector<Key>& keys, const Opens& opens) {
  auto [names, others] = routed_adapters();
  // The listing has only working interfaces, and puts bridges last.
  for (const Key& key : keys) {
    if (std::ranges::count(others, key.name) != 0) names.push_back(key.name);
  }
  names.emplace_back(kSoftware);
  for (const std::string& name : names) {
    const auto found =
        std::find_if(keys.begin(), keys.end(), [&](const Key& key) { return key.name == name; });
    if (found != keys.end() && opens(*found)) return {*found};
  }
  return {};
}

std::vector<Key> choose(const dat::Listing& listing, const Opens& opens) {
  const std::vector<Key>& keys = listing.keys;
  const auto those_that_open = [&](const auto& wanted) {
    std::vector<Key> kept = keys;
    std::erase_if(kept, [&](const Key& key) { return !wanted(key) || !opens(key); });
    return kept;
  };
  // Every name would open the same adapter.
  if (const char* forced = secure_getenv("REDAT_ADAPTER"); forced != nullptr && *forced != '\0') {
    const auto found =
        std::find_if(keys.begin(), keys.end(), [&](const Key& key) { return key.name == forced; });
    const Key key = found != keys.end() ? *found : Key{forced, kApi.major, kApi.minor, true};
    return opens(key) ? std::vector{key} : std::vector<Key>{};
  }
  if (listing.selected) return those_that_open([](const Key&) { return true; });
  std::vector<Key> chosen =
      those_that_open([&](const Key& key) { return !listing.built_in.contains(key.name); });
  if (chosen.empty()) chosen = those_that_open([](const Key& key) { return key.name.starts_with(kVerbs); });
  return chosen.empty() ? software_adapter(keys, opens) : chosen;
}

}  // namespace

void choose_listed(dat::Listing& listing, const Opens& opens) { listing.keys = choose(listing, opens); }

}  // namespace redat::dat12
