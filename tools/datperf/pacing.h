// How long a measurement runs, and what the user sees meanwhile.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "tools/datperf/options.h"

namespace redat::datperf {

// Calls `run` (a count in, its seconds out) to warm up, then with -B or a count that takes about --time.
// The last call is the measurement; its count is returned.
uint64_t warm_up_and_measure(const Options& options, const std::function<double(uint64_t)>& run);

// While it lives, tells standard error every few seconds how far the work has come. Short work shows nothing.
class Progress {
 public:
  // `done` is called on another thread.
  Progress(const Options& options, std::string label, uint64_t total, std::function<uint64_t()> done);
  ~Progress();

 private:
  void show_until_finished(const std::string& label, uint64_t total, const std::function<uint64_t()>& done);

  std::mutex mutex_;
  std::condition_variable changed_;
  bool finished_ = false;
  std::thread thread_;
};

}  // namespace redat::datperf
