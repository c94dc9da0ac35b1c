#include "dat12/listing.h"

#include <net/route.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "conf/descriptors.h"
#include "dat/layer.h"

namespace redat::dat12 {
namespace {

using dat::Key;

constexpr std::string_view kVerbs = "redat-verbs-";
constexpr std::string_view kSoftware = "redat-soft";

bool opens(const Key& key) {
  std::string name = key.name;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  if (redat_registry.open(kApi, name.data(), 1, &async_evd, &ia, kApi,
                          key.thread_safe ? DAT_TRUE : DAT_FALSE) != DAT_SUCCESS)
    return false;
  redat_registry.close(ia, DAT_CLOSE_ABRUPT_FLAG);
  return true;
}

// The interfaces through which IPv4 reaches other hosts: by the default route first, then by any route.
std::vector<std::string> routed_interfaces() {
  const conf::StandardDescriptorsFilled filled;
  std::vector<std::string> interfaces;
  std::ptrdiff_t defaults = 0;
  std::ifstream routes("/proc/thread-self/net/route");
  if (!routes) routes.open("/proc/self/net/route");  // before Linux 3.17
  for (std::string line; std::getline(routes, line);) {
    std::string name, unused, mask;
    unsigned flags = 0;
    std::istringstream(line) >> name >> unused >> unused >> std::hex >> flags >> unused >> unused >> unused >>
        mask;
    if ((flags & RTF_UP) == 0) continue;
    interfaces.insert(mask == "00000000" ? interfaces.begin() + defaults++ : interfaces.end(), name);
  }
  return interfaces;
}

// One is enough: it takes shared memory where that reaches, and TCP elsewhere.
std::vector<Key> software_adapter(const std::vector<Key>& keys) {
  std::vector<std::string> names;
  for (const std::string& interface : routed_interfaces())
    names.push_back(std::string(kSoftware) + '-' + interface);
  names.emplace_back(kSoftware);
  for (const std::string& name : names) {
    const auto found =
        std::find_if(keys.begin(), keys.end(), [&](const Key& key) { return key.name == name; });
    if (found != keys.end() && opens(*found)) return {*found};
  }
  return {};
}

template <class Wanted>
std::vector<Key> those_that_open(std::vector<Key> keys, const Wanted& wanted) {
  std::erase_if(keys, [&](const Key& key) { return !wanted(key) || !opens(key); });
  return keys;
}

std::vector<Key> choose(const dat::Listing& listing) {
  const std::vector<Key>& keys = listing.keys;
  // Every name would open the same adapter.
  if (const char* forced = secure_getenv("REDAT_ADAPTER"); forced != nullptr && *forced != '\0') {
    const auto found =
        std::find_if(keys.begin(), keys.end(), [&](const Key& key) { return key.name == forced; });
    const Key key = found != keys.end() ? *found : Key{forced, kApi.major, kApi.minor, true};
    return opens(key) ? std::vector{key} : std::vector<Key>{};
  }
  if (listing.selected) return those_that_open(keys, [](const Key&) { return true; });
  std::vector<Key> chosen =
      those_that_open(keys, [&](const Key& key) { return !listing.built_in.contains(key.name); });
  if (chosen.empty())
    chosen = those_that_open(keys, [](const Key& key) { return key.name.starts_with(kVerbs); });
  return chosen.empty() ? software_adapter(keys) : chosen;
}

}  // namespace

void choose_listed(dat::Listing& listing) { listing.keys = choose(listing); }

}  // namespace redat::dat12
