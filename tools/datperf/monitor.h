// What the user sees of a run that is under way: one progress bar, and partial results after an interrupt.
#pragma once

#include <csignal>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "tools/common/unique_fd.h"

namespace redat::datperf {

// The thread that draws the bar and takes SIGINT and SIGTERM, so that no measuring loop and no wait has to
// look for them. After an interrupt it calls each OnInterrupt, and the process dies of the signal.
// Make it before any other thread, and after any fork.
class Monitor {
 public:
  enum class Role : uint8_t {
    leader,
    quiet_leader,
    // A rank that prints nothing. It dies a moment late, since a launcher may then kill the rank that does.
    follower
  };

  explicit Monitor(Role role);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

 private:
  void watch() const;
  [[noreturn]] void end_process() const;

  const Role role_;
  sigset_t earlier_mask_{};
  tools::UniqueFd signals_;
  tools::UniqueFd stop_;
  std::thread thread_;
};

// Keeps the monitor's thread away, and takes the bar off the terminal. Hold it to print, and to change what
// the callbacks below read.
[[nodiscard]] std::unique_lock<std::recursive_mutex> hold_monitor();

// While it lives, the bar shows what `position` returns. One lives at a time.
class Progress {
 public:
  struct Position {
    double share = 0;  // of the whole run
    std::string text;
  };

  explicit Progress(std::function<Position()> position);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();
};

// "connections: 3 of 10"
std::string count_text(const std::string& label, uint64_t done, uint64_t total);

// While it lives, an interrupt calls `action` on the monitor's thread. The newest is called first.
class OnInterrupt {
 public:
  explicit OnInterrupt(std::function<void()> action);
  OnInterrupt(const OnInterrupt&) = delete;
  OnInterrupt& operator=(const OnInterrupt&) = delete;
  ~OnInterrupt();
};

// Whether SIGINT or SIGTERM has come to a process with a Monitor.
bool interrupted();

}  // namespace redat::datperf
