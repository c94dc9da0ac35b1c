// Scheduling the background thread, so that data lands while an application spins on memory on its core.
#pragma once

#include <pthread.h>

#include <mutex>

#include "ia/os/sandbox.h"

namespace redat::ia {

class Priority {
 public:
  // On the background thread, as it starts.
  void ask_to_run_promptly();
  // On an application's thread. If that has a real-time priority, gives the background thread a higher one,
  // which alone can preempt it.
  void outrank_caller(pthread_t background);

 private:
  std::mutex mutex_;  // serialises the two changes, which could undo each other; a leaf lock
  OptionalCalls calls_{"REDAT_PRIORITY"};
  int outranked_ = 0;  // the highest real-time priority seen
};

}  // namespace redat::ia
