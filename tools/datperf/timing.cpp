#include "tools/datperf/timing.h"

#include <cmath>
#include <numeric>
#include <thread>

namespace redat::datperf {
namespace {

struct Instant {
  Clock::time_point time;
  uint64_t tick = 0;
};

// Keeps the closest of a few readings, since the thread may be preempted between the two clocks.
Instant read_both_clocks() {
  Instant best;
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const uint64_t before = ticks();
    const auto time = Clock::now();
    if (const uint64_t gap = ticks() - before; gap < narrowest) {
      narrowest = gap;
      best = {time, before + gap / 2};
    }
  }
  return best;
}

const Instant kStart = read_both_clocks();

}  // namespace

double microseconds_per_tick() {
  std::this_thread::sleep_until(kStart.time + std::chrono::milliseconds(2));
  const Instant now = read_both_clocks();
  return seconds_between(kStart.time, now.time) * 1e6 / static_cast<double>(now.tick - kStart.tick);
}

void Histogram::merge(const Histogram& other) {
  for (size_t index = 0; index < buckets_.size(); ++index) buckets_[index] += other.buckets_[index];
  max_ = std::max(max(), other.max());
}

void Histogram::clear() {
  for (Count& bucket : buckets_) bucket.store(0, kRelaxed);
  max_ = 0;
}

uint64_t Histogram::quantile(double share) const {
  const uint64_t total = std::accumulate(buckets_.begin(), buckets_.end(), uint64_t{0});
  const auto rank =
      std::max<uint64_t>(static_cast<uint64_t>(std::ceil(share * static_cast<double>(total))), 1);
  uint64_t seen = 0;
  for (uint64_t index = 0; index < buckets_.size(); ++index) {
    seen += buckets_[index];
    if (seen < rank) continue;
    const uint64_t shift = std::max<uint64_t>(index >> kPrecision, 1) - 1;
    const uint64_t lowest = (index - (shift << kPrecision)) << shift;
    return std::min(lowest + (uint64_t{1} << shift) / 2, max());
  }
  return 0;
}

void add_quantiles(Row& row, const Histogram& samples, double scale) {
  const double unit = microseconds_per_tick() * scale;
  const auto microseconds = [unit](uint64_t value) { return static_cast<double>(value) * unit; };
  row.push_back({"median_us", "median us", microseconds(samples.quantile(0.5)), 3});
  row.push_back({"p99_us", "p99 us", microseconds(samples.quantile(0.99)), 3});
  row.push_back({"p999_us", "p99.9 us", microseconds(samples.quantile(0.999)), 3});
  row.push_back({"max_us", "max us", microseconds(samples.max()), 3});
}

}  // namespace redat::datperf
