// The promises that a self-test checks.
#pragma once

#include "tools/selftest/trial.h"

namespace redat::selftest {

struct Check {
  const char* name;
  // Returns what held, or nothing if the adapter does not advertise it. Throws what did not hold.
  std::optional<std::string> (*run)(Trial& trial);
};

// Without the first, none can pass.
std::span<const Check> all_checks();

}  // namespace redat::selftest
