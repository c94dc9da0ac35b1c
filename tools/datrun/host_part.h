#pragma once

#include <string>

#include "tools/datrun/settings.h"

namespace redat::datrun {

struct Outcome {
  int status;
  std::string reason;  // of a failed job
};

// Runs this host's ranks, in a tree with the other hosts if there are any, until the job has ended.
Outcome run_host_part(const Settings& settings);

}  // namespace redat::datrun
