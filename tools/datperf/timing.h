#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <vector>

#include "tools/datperf/report.h"

namespace redat::datperf {

using Clock = std::chrono::steady_clock;

inline double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

// The cheapest clock there is, for timing single operations. Totals and means come from Clock.
inline uint64_t ticks() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return static_cast<uint64_t>(Clock::now().time_since_epoch().count());
#endif
}

// Measured against Clock over the life of the process so far.
double microseconds_per_tick();

// Counts durations in fixed memory, to within 1 part in 256, so that a run of any length allocates nothing.
// One thread adds, and any may read meanwhile.
class Histogram {
 public:
  void add(uint64_t value) {
    const uint64_t shift = static_cast<uint64_t>(std::bit_width(value | kExact)) - kPrecision - 1;
    Count& bucket = buckets_[(shift << kPrecision) + (value >> shift)];
    bucket.store(bucket.load(kRelaxed) + 1, kRelaxed);
    max_.store(std::max(max(), value), kRelaxed);
  }
  void merge(const Histogram& other);
  void clear();

  // The smallest value that at least this share of the samples do not exceed; 0 if there are none.
  uint64_t quantile(double share) const;
  uint64_t max() const { return max_.load(kRelaxed); }

 private:
  using Count = std::atomic<uint64_t>;
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr uint64_t kPrecision = 7;
  static constexpr uint64_t kExact = uint64_t{1} << kPrecision;

  std::vector<Count> buckets_ = std::vector<Count>((65 - kPrecision) * kExact);
  Count max_ = 0;
};

// Appends the median, p99, p99.9 and maximum of samples in ticks, as microseconds times `scale`.
void add_quantiles(Row& row, const Histogram& samples, double scale = 1);

}  // namespace redat::datperf
