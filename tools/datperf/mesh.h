#pragma once

#include "tools/datperf/options.h"

namespace redat::datperf {

// One rank's part in connecting every rank of a PMI-1 job to every other. Rank 0 prints the report.
void run_mesh(const Options& options);

}  // namespace redat::datperf
