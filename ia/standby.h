#pragma once

#include <atomic>
#include <optional>

#include "ia/engine.h"
#include "ia/priority.h"
#include "ia/thread.h"

namespace redat::ia {

// An engine's background thread. It never spins.
class Standby {
 public:
  // Sleeps on the epoll set `set`, and calls the engine when an entry with null data is ready.
  Standby(Engine& engine, int set);
  ~Standby() { stop(); }

  void stop();

  // All under the engine's lock.
  void start();
  void start_ticking();
  void set_alarm(Clock::time_point when);
  void outrank_caller() {
    if (thread_) priority_.outrank_caller(thread_->handle());
  }

 private:
  void run();
  void take_turn();

  Engine& engine_;
  int set_;
  Fd ticker_;
  Fd alarm_;
  Priority priority_;
  uid_t user_;
  std::atomic<bool> stopping_{false};
  std::optional<Thread> thread_;
};

}  // namespace redat::ia
