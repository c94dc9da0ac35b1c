#include "dat12/listing.h"

#include <algorithm>
#include <cstdlib>

namespace redat::dat12 {
namespace {

using dat::Key;

constexpr std::string_view kVerbs = "redat-verbs-";

using Opens = std::function<bool(const Key& key)>;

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
  // One is enough, since it chooses a transport for each peer. Without a key, there is still this host.
  for (const std::string_view name : {"redat-auto", "redat-soft"}) {
    if (chosen.empty()) chosen = those_that_open([&](const Key& key) { return key.name == name; });
  }
  return chosen;
}

}  // namespace

void choose_listed(dat::Listing& listing, const Opens& opens) { listing.keys = choose(listing, opens); }

}  // namespace redat::dat12
