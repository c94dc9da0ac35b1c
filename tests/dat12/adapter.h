// The adapter under test.
#pragma once

#include <cstdlib>
#include <string>

namespace redat::test12 {

// From REDAT_TEST_ADAPTERS, which holds one name or "verbs".
inline std::string adapter_name() {
  const char* chosen = std::getenv("REDAT_TEST_ADAPTERS");
  const char* netdev = std::getenv("REDAT_TEST_NETDEV");
  const std::string name = chosen != nullptr ? chosen : "redat-soft";
  return name == "verbs" && netdev != nullptr ? std::string("redat-verbs-") + netdev : name;
}

}  // namespace redat::test12
