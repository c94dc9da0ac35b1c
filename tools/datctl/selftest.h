#pragma once

#include <cstdint>
#include <string>

#include "tools/datctl/session.h"

namespace redat::datctl {

struct SelftestOptions {
  std::string adapter;  // if empty, REDAT_ADAPTER, else the first verbs adapter, else redat-soft
  std::string peer;     // a host that runs with `serve`; if empty, a child process answers
  bool serve = false;
  uint16_t qualifier = 15830;
};

// Checks that an adapter keeps its promises, or answers another host's checks.
Exit run_selftest(const Options& options, SelftestOptions test);

}  // namespace redat::datctl
