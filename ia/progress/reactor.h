// The descriptors and timers of one engine. Everything here needs the engine's lock, unless it says
// otherwise.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>

#include "ia/os/fd.h"

namespace redat::ia {

using Clock = std::chrono::steady_clock;

class Reactor;

// Calls a handler when a descriptor is ready. The handler returns whether it found anything to do, and may
// stop or destroy any Watch. Stop a Watch before closing its descriptor.
class Watch {
 public:
  using Handler = std::function<bool(std::uint32_t events)>;

  explicit Watch(Reactor& reactor) : reactor_(&reactor) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { stop(); }

  // `events` are epoll's. Starting again with the same descriptor changes the events and the handler.
  void start(int fd, std::uint32_t events, Handler handler);
  void change(std::uint32_t events);
  void stop() noexcept;
  // Stops watching until move_to() starts it again.
  void suspend() noexcept;
  // Needs the locks of both reactors. False if the kernel had no room; the Watch has then stopped.
  bool move_to(Reactor& reactor) noexcept;

 private:
  friend class Reactor;
  int add(int fd) noexcept;

  Reactor* reactor_;
  Handler handler_;
  int fd_ = -1;
  std::uint32_t events_ = 0;
};

// Calls a handler once, on the background thread, under the lock. The handler may destroy the Timer.
class Timer {
 public:
  explicit Timer(Reactor& reactor) : reactor_(&reactor) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  void start(Clock::duration delay, std::function<void()> handler);
  void cancel() noexcept;
  bool running() const { return running_; }
  // Needs the locks of both reactors.
  void move_to(Reactor& reactor) noexcept;

 private:
  friend class Reactor;
  Reactor* reactor_;
  std::function<void()> handler_;
  std::multimap<Clock::time_point, Timer*>::iterator position_;
  bool running_ = false;
};

// A timerfd. Watched edge-triggered, it never needs reading. It needs no lock.
class Alarm {
 public:
  Alarm();
  int fd() const { return fd_.get(); }
  void set(Clock::time_point when) const;

 private:
  Fd fd_;
};

class Reactor {
 public:
  struct Dispatched {
    int ready;   // descriptors
    bool found;  // whether a handler had anything to do
  };

  Reactor();

  // fd() is readable while a Watch is ready, and timer_fd() fires when a Timer is due.
  int fd() const { return set_.get(); }
  int timer_fd() const { return alarm_.fd(); }

  // Never blocks.
  Dispatched dispatch();
  bool timer_due() const { return !timers_.empty() && timers_.begin()->first <= Clock::now(); }
  void run_timers();

 private:
  friend class Timer;
  friend class Watch;

  void wake_by(Clock::time_point when) noexcept;

  Fd set_;
  std::array<epoll_event, 64> ready_{};
  int ready_count_ = 0;

  // One kernel timer serves them all, so that cancelling one makes no system call.
  std::multimap<Clock::time_point, Timer*> timers_;
  Alarm alarm_;
  Clock::time_point alarm_at_ = Clock::time_point::max();
};

}  // namespace redat::ia
