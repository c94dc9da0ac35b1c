#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace redat::tools {

// Measures a wait, less the time for which the process was suspended: its peers were suspended too, so that
// is not their silence. It must be read more often than once a second.
class Stopwatch {
  using Clock = std::chrono::steady_clock;

 public:
  Clock::duration elapsed() {
    const auto now = Clock::now();
    return elapsed_ += std::min<Clock::duration>(now - std::exchange(read_, now), std::chrono::seconds(1));
  }

 private:
  Clock::time_point read_ = Clock::now();
  Clock::duration elapsed_{};
};

}  // namespace redat::tools
