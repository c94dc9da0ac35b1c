#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <limits>

namespace redat::ia {

// What is too long for a 32-bit time_t becomes the longest that fits.
inline timespec to_timespec(std::chrono::nanoseconds time) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(time);
  return {static_cast<time_t>(std::min<std::int64_t>(seconds.count(), std::numeric_limits<time_t>::max())),
          static_cast<long>((time - seconds).count())};
}

}  // namespace redat::ia
