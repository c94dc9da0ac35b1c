#include "tools/datperf/pacing.h"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace redat::datperf {

uint64_t warm_up_and_measure(const Options& options, const std::function<double(uint64_t)>& run) {
  const uint64_t warmup = options.warmup.value_or(std::clamp<uint64_t>(options.iterations / 10, 1, 10'000));
  if (warmup != 0) run(warmup);
  if (options.iterations != 0) {
    run(options.iterations);
    return options.iterations;
  }
  // Short runs mislead, so the count grows at most tenfold a step. Those steps are more warm-up.
  for (uint64_t count = 1;;) {
    const double took = run(count);
    if (took >= options.seconds * 0.7 || count == kMaxCount) return count;
    const double growth = std::min(options.seconds / std::max(took, 1e-9), 10.0);
    count = std::clamp(static_cast<uint64_t>(static_cast<double>(count) * growth), count + 1, kMaxCount);
  }
}

Progress::Progress(const Options& options, std::string label, uint64_t total,
                   std::function<uint64_t()> done) {
  if (options.quiet) return;
  thread_ = std::thread(&Progress::show_until_finished, this, std::move(label), total, std::move(done));
}

Progress::~Progress() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Progress::show_until_finished(const std::string& label, uint64_t total,
                                   const std::function<uint64_t()>& done) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  bool shown = false;
  std::unique_lock lock(mutex_);
  // A terminal rewrites one line; a log gets few.
  while (!changed_.wait_for(lock, std::chrono::seconds(shown && !terminal ? 10 : 2),
                            [this] { return finished_; })) {
    const uint64_t count = done();
    std::fprintf(stderr, "%s: %" PRIu64 " of %" PRIu64 " (%.0f%%)%c", label.c_str(), count, total,
                 100 * static_cast<double>(count) / static_cast<double>(total), terminal ? '\r' : '\n');
    shown = true;
  }
  if (shown && terminal) std::fputs("\033[K", stderr);
}

}  // namespace redat::datperf
