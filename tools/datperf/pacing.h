// How long the measurement of each size runs.
#pragma once

#include <cstdint>
#include <functional>

#include "tools/datperf/options.h"

namespace redat::datperf {

// A test that repeats one operation. `done` and `row` are also called on the monitor's thread, during `run`.
struct Repetition {
  uint64_t lanes = 1;  // Each makes `count` operations.
  std::function<void(uint64_t size, uint64_t count)> prepare;
  // Returns its seconds.
  std::function<double()> run;
  // The operations of all lanes that have completed since `prepare`.
  std::function<uint64_t()> done;
  // Empty if an unfinished run gives no figures.
  std::function<Row(uint64_t operations, double seconds, bool finished)> row;
};

// For each size: warms up, runs with -B or a count that takes about --time, and adds the last run's row.
void sweep(const Options& options, const Repetition& test, Report& report);

}  // namespace redat::datperf
