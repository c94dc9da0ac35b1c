#pragma once

#include "tools/datperf/options.h"

namespace redat::datperf {

// Serves one client after another.
void run_server(const Options& options);

// Runs a settled test and prints its results. Without a host, its server is the job's last rank, or else a
// process of its own.
void run_test(const Options& options);

}  // namespace redat::datperf
