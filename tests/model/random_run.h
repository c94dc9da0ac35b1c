// What the random tests share. REDAT_SOAK_SECONDS makes the whole run that long, with a fresh seed unless
// REDAT_SOAK_SEED gives one. A seed fixes each thread's choices, but not how the threads interleave.
#pragma once

#include <atomic>
#include <random>

#include "tests/support/check.h"

namespace redat::test {

using Random = std::mt19937_64;

// What a run has achieved, to show that it tested something.
struct Tally {
  void print(const std::string& adapter) const;

  std::atomic<uint64_t> connections = 0;
  std::atomic<uint64_t> checked_transfers = 0;
  std::atomic<uint64_t> flushed = 0;
};

// The current test's seed, which it prints, and its share of the time.
struct RandomRun {
  RandomRun();

  uint64_t seed;
  std::chrono::milliseconds length;
};

}  // namespace redat::test
