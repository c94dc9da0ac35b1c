#include <algorithm>
#include <atomic>

#include "tools/datperf/benchmarks.h"
#include "tools/datperf/buffers.h"
#include "tools/datperf/pacing.h"

namespace redat::datperf {

void measure_registration(const tools::Adapter& adapter, const Options& options, Report& report) {
  const Memory memory = heap_memory(*std::max_element(options.sizes.begin(), options.sizes.end()));
  for (const uint64_t size : options.sizes) {
    Histogram creating;
    Histogram freeing;
    double seconds = 0;
    const auto pairs = static_cast<double>(warm_up_and_measure(options, [&](uint64_t count) {
      std::atomic<uint64_t> done = 0;
      const Progress progress(options, std::to_string(size) + " bytes", count,
                              [&done] { return done.load(); });
      creating.clear();
      freeing.clear();
      const auto start = Clock::now();
      for (uint64_t round = 1; round <= count; ++round) {
        const uint64_t before = ticks();
        std::optional<tools::Region> region(std::in_place, adapter, memory.get(), size);
        const uint64_t between = ticks();
        region.reset();
        freeing.add(ticks() - between);
        creating.add(between - before);
        done.store(round, std::memory_order_relaxed);
      }
      return seconds = seconds_between(start, Clock::now());
    }));
    Row row{{"bytes", "bytes", static_cast<double>(size)},
            {"operations", "operations", pairs},
            {"seconds", "", seconds, 3},
            {"operations_per_second", "operations/s", pairs / seconds}};
    add_quantiles(row, creating);
    const double free_median = static_cast<double>(freeing.quantile(0.5)) * microseconds_per_tick();
    row.push_back({"free_median_us", "free us", free_median, 3});
    report.add(row);
  }
}

}  // namespace redat::datperf
