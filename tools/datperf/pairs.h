#pragma once

#include "tools/datperf/options.h"

namespace redat::datperf {

// One rank's part in measuring every pair of ranks of a PMI-1 job. Rank 0 prints the report, and then throws
// if a pair has failed.
void run_pairs(const Options& options);

}  // namespace redat::datperf
