// The progress engine of one shard: it takes turns over a Reactor and a PollSet as a ProgressPolicy says.
// Whichever thread holds the lock runs it: a caller that polls or waits, or else the standby thread.
#pragma once

#include <memory>
#include <span>

#include "ia/lock.h"
#include "ia/poll_set.h"
#include "ia/progress_policy.h"
#include "ia/reactor.h"
#include "ia/standby.h"

namespace redat::ia {

class Engine;

// An object that may be let go while one of its functions is still on the stack; see Engine::retire.
class Retirable {
 public:
  virtual ~Retirable() = default;

 private:
  friend class Engine;
  std::unique_ptr<Retirable> next_retired_;
};

// A Pollable on an engine. It may be destroyed only through Engine::retire, or outside the engine's turn.
class Source : public Pollable {
 public:
  // Joins the sources that every turn polls. The handler of its descriptor calls this.
  void activate() noexcept;
  // For work that no descriptor will announce, or that this turn had no budget for: some thread polls soon.
  void schedule() noexcept;
  // Asks for flush() when callers next have nothing to do, and within about two milliseconds at the latest.
  void defer() noexcept {
    if (!deferred()) join_deferred();
  }
  // The engine calls nothing more until one of those three.
  void withdraw() noexcept;

  Engine& engine() const { return *engine_; }

 protected:
  Source(Engine& engine, Cost cost) : Pollable(cost), engine_(&engine) {}
  ~Source() override { withdraw(); }

  // Under both locks.
  void move_source_to(Engine& engine) noexcept;

 private:
  void join_deferred() noexcept;

  Engine* engine_;
};

// A thread in Engine::wait. Whoever makes its condition true calls Engine::wake.
class Waiter {
 private:
  friend class Engine;
  bool woken() const { return woken_.load(std::memory_order_relaxed) != 0; }

  std::atomic<std::uint32_t> woken_{0};
  bool asleep_ = false;
};

// Everything needs the lock held, unless it says otherwise.
class Engine {
 public:
  enum class Outcome { woken, timed_out, interrupted };

  // The lock and the standby thread outlive the engine, but the thread is stopped first.
  Engine(Lock& lock, Standby& standby);
  ~Engine() { destroy_retired(); }

  // So that a Watch or a Timer can be made on an engine.
  operator Reactor&() { return reactor_; }

  // One turn on a caller's thread. Unless that makes `done` true, what was deferred goes too, since it will
  // not ride on anything soon. Returns `done`.
  [[gnu::always_inline]] bool poll_for(const auto& done) {
    if (const std::uint64_t turn = policy_.on_caller_turn();
        turn < short_until_.load(std::memory_order_relaxed)) [[likely]] {
      sources_.short_pass();
    } else {
      take_full_turn(turn);
    }
    if (done()) return true;
    if (!sources_.has_deferred()) return false;
    flush(false);
    return done();
  }
  // Makes progress until wake(waiter), the deadline or a signal. Unlocks meanwhile. The thread can be
  // cancelled only while it sleeps, and then unwinds from here with the lock held.
  Outcome wait(Waiter& waiter, Clock::time_point deadline);
  void wake(Waiter& waiter);
  // The caller has just connected or accepted. In a storm of these it takes turns too, so that the standby
  // thread need not interrupt it for each answer.
  void on_handshake();
  // Sends what was deferred.
  void flush(bool overdue);

  void assume_device() { policy_.assume_device(); }
  // Whether callers are polling, so that a source which defers will soon be flushed by one of them.
  bool polling() const { return policy_.polling(); }
  std::uint32_t ticks() const { return policy_.ticks(); }
  // The standby thread asks `barred` before each turn. While that is true it takes none, and asks again about
  // every 50 ms. Timers wait with it; callers' turns go on.
  void bar_standby_while(std::function<bool()> barred) noexcept { barred_ = std::move(barred); }
  std::uint64_t caller_turns() const { return policy_.turns(); }
  bool has_sleeping_waiter() const { return leader_ != nullptr || followers_ != 0; }
  // Memory that any source may use during its poll.
  std::span<std::byte> scratch() { return *scratch_; }

  // Destroys the object once no handler is running.
  void retire(std::unique_ptr<Retirable> object) noexcept;
  // Not from a handler.
  void destroy_retired() noexcept;

 private:
  friend class Source;
  class StandbyTurn;

  void take_full_turn(std::uint64_t turn);
  void stand_in_for_tick();
  // These two need no lock.
  void end_short_turns() { short_until_.store(0, std::memory_order_relaxed); }
  void hurry();
  bool dispatch();
  bool arm_sources();
  void start_polling();
  bool stop_polling();
  void hand_to_standby();
  void start_ticking();

  bool spin(Waiter& waiter, Clock::time_point deadline);
  bool sleep_as_leader(Waiter& waiter, Clock::duration limit);
  bool sleep_as_follower(Waiter& waiter, Clock::duration limit);
  void let_standby_watch() { interrupts_.enable(!polling() && leader_ == nullptr); }

  // On the standby thread. Each takes the lock itself.
  void on_interrupt();
  void on_tick();
  void on_alarm();
  bool standby_is_barred();  // under the lock

  Lock& lock_;
  ProgressPolicy policy_;
  // Until this turn there is nothing to do but look at the active sources.
  std::atomic<std::uint64_t> short_until_{0};
  std::uint64_t last_full_turn_ = 0;
  PollSet sources_;
  Reactor reactor_;
  std::unique_ptr<Retirable> retired_;
  std::unique_ptr<std::array<std::byte, 64 << 10>> scratch_;

  Flag wakeup_;  // makes the reactor ready, and so wakes whoever sleeps on it
  Watch wakeup_watch_;
  Waiter* leader_ = nullptr;  // the waiter that sleeps on the reactor; the others sleep on a futex

  // The tick reads these two without the lock.
  std::atomic<std::uint32_t> followers_{0};
  std::atomic<bool> has_deferred_{false};
  bool ticking_ = false;
  Alarm ticker_;

  std::function<bool()> barred_;
  Standby::Entry interrupts_;
  Standby::Entry ticks_;
  Standby::Entry alarms_;  // disabled while the thread is barred
};

}  // namespace redat::ia
