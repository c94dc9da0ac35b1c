#include "tools/datperf/pacing.h"

#include <algorithm>

#include "tools/datperf/monitor.h"
#include "tools/datperf/timing.h"

namespace redat::datperf {
namespace {

// The runs of one size.
class Pacer {
 public:
  Pacer(const Options& options, const Repetition& test, Report& report, size_t index)
      : options_(options),
        test_(test),
        report_(report),
        index_(index),
        warmup_(options.warmup.value_or(std::clamp<uint64_t>(options.iterations / 10, 1, 10'000))) {}

  void measure() {
    if (warmup_ != 0) run(warmup_);
    uint64_t count = std::max<uint64_t>(options_.iterations, 1);
    double took = run(count);
    // Short runs mislead, so the count grows at most tenfold a step. Those steps are more warm-up.
    while (options_.iterations == 0 && took < options_.seconds * 0.7 && count != kMaxCount) {
      const double growth = std::min(options_.seconds / std::max(took, 1e-9), 10.0);
      count = std::clamp(static_cast<uint64_t>(static_cast<double>(count) * growth), count + 1, kMaxCount);
      took = run(count);
    }
    report_.add(test_.row(count * test_.lanes, took, true));
  }

 private:
  double run(uint64_t count) {
    const uint64_t size = options_.sizes[index_];
    test_.prepare(size, count);
    const Clock::time_point start = Clock::now();
    const Progress progress([&]() -> Progress::Position {
      const uint64_t done = test_.done();
      return {(static_cast<double>(index_) + share(done, start)) / static_cast<double>(options_.sizes.size()),
              count_text(std::to_string(size) + " bytes", done, count * test_.lanes)};
    });
    const OnInterrupt partial([&] {
      const uint64_t done = test_.done();
      if (done == 0) return;
      if (Row row = test_.row(done, seconds_between(start, Clock::now()), false); !row.empty())
        report_.add(std::move(row));
    });
    const double took = test_.run();
    earlier_ += count;
    return took;
  }

  // Of this size's work. With --time, any run may prove to be the last.
  double share(uint64_t done, Clock::time_point run_start) const {
    if (options_.iterations != 0) {
      const uint64_t of_one_lane = earlier_ + done / test_.lanes;
      return static_cast<double>(of_one_lane) / static_cast<double>(warmup_ + options_.iterations);
    }
    const double spent = seconds_between(start_, Clock::now());
    return std::min(spent / (seconds_between(start_, run_start) + options_.seconds), 0.99);
  }

  const Options& options_;
  const Repetition& test_;
  Report& report_;
  const size_t index_;
  const uint64_t warmup_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<uint64_t> earlier_ = 0;  // the counts of the finished runs
};

}  // namespace

void sweep(const Options& options, const Repetition& test, Report& report) {
  for (size_t index = 0; index < options.sizes.size(); ++index) Pacer(options, test, report, index).measure();
}

}  // namespace redat::datperf
