// The progress engine of one adapter. Whichever thread holds the lock runs it: a caller that polls or waits,
// or else the standby thread. docs/architecture.md describes how they hand over.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "ia/fd.h"
#include "ia/lock.h"

namespace redat::ia {

using Clock = std::chrono::steady_clock;

class Engine;
class Standby;

// An object that may be let go while one of its functions is still on the stack; see Engine::retire.
class Retirable {
 public:
  virtual ~Retirable() = default;

 private:
  friend class Engine;
  std::unique_ptr<Retirable> next_retired_;
};

// Calls a handler when a descriptor is ready. The handler returns whether it found anything to do, and may
// stop or destroy any Watch. Stop a Watch before closing its descriptor.
class Watch {
 public:
  using Handler = std::function<bool(std::uint32_t events)>;

  explicit Watch(Engine& engine) : engine_(engine) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { stop(); }

  // `events` are epoll's. Starting again with the same descriptor changes the events and the handler.
  void start(int fd, std::uint32_t events, Handler handler);
  void change(std::uint32_t events);
  // Makes an edge-triggered descriptor that is still ready fire again.
  void repeat();
  void stop() noexcept;

 private:
  friend class Engine;
  Engine& engine_;
  Handler handler_;
  int fd_ = -1;
  std::uint32_t events_ = 0;
};

// Calls a handler once, on the standby thread, under the lock. The handler may destroy the Timer.
class Timer {
 public:
  explicit Timer(Engine& engine) : engine_(engine) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  void start(Clock::duration delay, std::function<void()> handler);
  void cancel() noexcept;
  bool running() const { return running_; }

 private:
  friend class Engine;
  Engine& engine_;
  std::function<void()> handler_;
  std::multimap<Clock::time_point, Timer*>::iterator position_;
  bool running_ = false;
};

// Work that is found without a descriptor: a ring, a completion queue, the one busy socket. A source also has
// a Watch that fires once it has been armed; that handler heats it and polls it. A source is armed whenever
// it is not hot, and may be destroyed only through Engine::retire or outside the engine's turn.
class Source {
 public:
  explicit Source(Engine& engine) : engine_(engine) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  // Does a bounded amount of work, and returns whether there was any. Called only while the source is hot.
  virtual bool poll() = 0;
  // Asks for the descriptor to fire on the next work. The engine polls once more afterwards, and repeats both
  // until a poll finds nothing. Called often, so it should be cheap when already armed.
  virtual void arm() {}
  // Callers are polling, so the descriptor need not fire.
  virtual void disarm() {}
  // Does what defer() put off.
  virtual void flush() {}

 protected:
  virtual ~Source() { withdraw(); }

  Engine& engine() const { return engine_; }
  // Joins the sources that every turn polls. The engine arms and drops one that stays idle among many.
  void heat() noexcept;
  // As heat(), for a source whose poll is a system call: it displaces the last such source.
  void focus() noexcept;
  // As heat(), for work that no descriptor will announce: some thread polls the source soon.
  void kick() noexcept;
  // Asks for flush() when callers next have nothing to do, and within about two milliseconds at the latest.
  void defer() noexcept;
  // The engine calls nothing more until the next heat(), focus() or defer().
  void withdraw() noexcept;

 private:
  friend class Engine;
  Engine& engine_;
  Source* next_hot_ = nullptr;
  Source* next_deferred_ = nullptr;
  std::uint32_t last_busy_ = 0;
  bool hot_ = false;
  bool deferred_ = false;
};

// A thread in Engine::wait. Whoever makes its condition true calls Engine::wake.
class Waiter {
 private:
  friend class Engine;
  std::atomic<std::uint32_t> woken_{0};
  bool asleep_ = false;
};

class Engine {
 public:
  enum class Outcome { woken, timed_out, interrupted };

  // The lock outlives the engine. Everything below needs it held, unless it says otherwise.
  explicit Engine(Lock& lock);
  // Without the lock, after stop().
  ~Engine();

  // Starts the standby thread.
  void start();
  // Without the lock. Ends the standby thread; timers no longer fire.
  void stop();

  // One turn, on a caller's thread.
  void poll();
  // The caller found nothing after its turn, so what was put off will not ride on anything soon.
  void idle() {
    if (deferred_ != nullptr) flush_deferred(false);
  }
  // The caller has just connected or accepted. In a storm of these it takes turns too, so that the standby
  // thread need not interrupt it for each answer.
  void on_handshake();
  // Calls the handler, under the lock, soon after each change of the process's effective user.
  void watch_user(std::function<void()> handler) { user_handler_ = std::move(handler); }
  // Makes progress until wake(waiter), the deadline or a signal. Unlocks meanwhile.
  Outcome wait(Waiter& waiter, Clock::time_point deadline);
  void wake(Waiter& waiter);

  // For a transport whose device places data by itself. A lease then stalls no program that spins on memory,
  // so a caller that polls busily gets it even if the standby thread always finds the work first. Its
  // ticks also lengthen while it lasts.
  void lease_readily() { leases_readily_ = true; }

  // Whether callers are polling, so that a source which defers will soon be flushed by one of them.
  bool leased() const { return leased_.load(std::memory_order_relaxed); }
  // Whether flush() is being called because time ran out, and not because a caller is idle.
  bool overdue() const { return overdue_; }
  // Changes with every turn.
  std::uint32_t turn() const { return turns_.load(std::memory_order_relaxed); }
  // Changes about once a millisecond while callers hold the lease.
  std::uint32_t ticks() const { return ticks_.load(std::memory_order_relaxed); }
  // Sends everything that was put off.
  void flush_all() { flush_deferred(true); }

  // Destroys the object once no handler is running.
  void retire(std::unique_ptr<Retirable> object) noexcept;
  // Not from a handler.
  void destroy_retired() noexcept;

 private:
  friend class Source;
  friend class Timer;
  friend class Watch;
  friend class Standby;

  bool poll_sources();
  bool poll_descriptors();
  bool arm_sources();
  void cool(Source& source) noexcept;
  bool cool_unless_busy(Source& source);
  void cool_idle_sources();
  void flush_deferred(bool overdue);
  void take_lease();
  bool end_lease();
  void let_standby_watch(bool watch);
  void start_ticking() noexcept;
  bool spin(Waiter& waiter, Clock::time_point deadline);
  bool lead(Waiter& waiter, Clock::duration limit);
  bool follow(Waiter& waiter, Clock::duration limit);

  // The standby thread's entries, which take the lock themselves. on_tick returns whether to tick again.
  void on_descriptors();
  bool on_tick();
  Clock::duration tick_length() const;
  void on_alarm();
  void on_user_changed();

  Lock& lock_;

  Source* hot_ = nullptr;
  Source* next_polled_ = nullptr;  // kept valid when a source withdraws in the middle of a pass
  Source* focused_ = nullptr;
  Source* deferred_ = nullptr;
  Source* flushing_ = nullptr;
  std::unique_ptr<Retirable> retired_;

  // Written under the lock. The tick reads them without it, so as not to disturb a busy caller.
  std::atomic<std::uint32_t> turns_{0};
  std::atomic<bool> needs_tick_{false};  // something is deferred
  std::atomic<bool> leased_{false};
  std::atomic<std::int32_t> until_descriptors_{0};

  // The standby thread's own.
  std::atomic<std::uint32_t> ticks_{0};
  std::uint32_t turns_at_tick_ = 0;
  std::uint32_t ticks_skipped_ = 0;
  std::uint32_t quiet_ticks_ = 0;  // in a row that found the lease in use

  std::int32_t descriptor_interval_ = 1;
  std::uint32_t credit_ = 0;  // finds by callers since the standby thread last had to step in
  std::uint32_t credit_needed_;
  Clock::time_point leased_since_;
  Clock::time_point last_handshake_;
  std::uint32_t handshakes_ = 0;  // in a row, each within a tick of the last
  bool ticking_ = false;
  bool overdue_ = false;
  bool needs_arming_ = false;  // a source joined, or a descriptor fired, since the last arming
  bool standby_watches_ = true;
  bool leases_readily_ = false;
  std::uint32_t turns_at_visit_ = 0;  // when the standby thread last read the descriptors

  Waiter* leader_ = nullptr;  // the waiter that sleeps on the descriptors
  std::uint32_t followers_ = 0;
  std::uint32_t failed_spins_ = 0;

  Fd descriptors_;  // an epoll set of every Watch
  Fd standby_set_;  // an epoll set of descriptors_ alone, which can be switched off in one call
  std::array<epoll_event, 64> ready_{};
  int ready_count_ = 0;
  Flag nudge_;
  Watch nudge_watch_;

  std::function<void()> user_handler_;

  // One kernel timer serves them all, so that cancelling one makes no system call.
  std::multimap<Clock::time_point, Timer*> timers_;
  Clock::time_point alarm_ = Clock::time_point::max();

  std::unique_ptr<Standby> standby_;
};

}  // namespace redat::ia
