#include <algorithm>
#include <atomic>

#include "tools/datperf/benchmarks.h"
#include "tools/datperf/buffers.h"
#include "tools/datperf/pacing.h"

namespace redat::datperf {

void measure_registration(const tools::Adapter& adapter, const Options& options, Report& report) {
  const Memory memory = heap_memory(*std::max_element(options.sizes.begin(), options.sizes.end()));
  Phase phase;
  Histogram creating;
  Histogram freeing;
  std::atomic<uint64_t> done = 0;
  Repetition test;
  test.prepare = [&](uint64_t size, uint64_t count) {
    phase = {size, count};
    creating.clear();
    freeing.clear();
    done = 0;
  };
  test.run = [&] {
    const auto start = Clock::now();
    for (uint64_t round = 1; round <= phase.count; ++round) {
      const uint64_t before = ticks();
      std::optional<tools::Region> region(std::in_place, adapter, memory.get(), phase.size);
      const uint64_t between = ticks();
      region.reset();
      freeing.add(ticks() - between);
      creating.add(between - before);
      done.store(round, std::memory_order_relaxed);
    }
    return seconds_between(start, Clock::now());
  };
  test.done = [&done] { return done.load(); };
  test.row = [&](uint64_t operations, double seconds, bool) {
    Row row{{"bytes", "bytes", static_cast<double>(phase.size)},
            {"operations", "operations", static_cast<double>(operations)},
            {"seconds", "", seconds, 3},
            {"operations_per_second", "operations/s", static_cast<double>(operations) / seconds}};
    add_quantiles(row, creating);
    const double free_median = static_cast<double>(freeing.quantile(0.5)) * microseconds_per_tick();
    row.push_back({"free_median_us", "free us", free_median, 3});
    return row;
  };
  sweep(options, test, report);
}

}  // namespace redat::datperf
