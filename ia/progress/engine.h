// The progress engine of one shard: it takes turns over a Reactor and a PollSet as its Progress says.
// Whichever thread holds the lock runs it: a caller that polls or waits, or else the background thread.
#pragma once

#include <memory>
#include <span>

#include "ia/progress/background_thread.h"
#include "ia/progress/lock.h"
#include "ia/progress/poll_set.h"
#include "ia/progress/progress.h"
#include "ia/progress/reactor.h"
#include "ia/progress/yield.h"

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
  enum class Due {
    when_idle,  // once callers have taken a few more turns, and at the next tick in any case
    at_tick,    // within about two milliseconds
  };

  // For the handler of the source's descriptor: activates the source, and polls it now.
  bool serve();
  // Adds the source to those that every turn polls.
  void activate() noexcept;
  // For work that no descriptor will announce, or that this turn had no budget for: some thread polls soon.
  void schedule() noexcept;
  // Asks for flush().
  void defer(Due due) noexcept;
  // The engine stops calling the source, until serve(), activate(), schedule() or defer().
  void withdraw() noexcept;

  Engine& engine() const { return *engine_; }

 protected:
  Source(Engine& engine, Cost cost) : Pollable(cost), engine_(&engine) {}
  ~Source() override { withdraw(); }

  // Needs the locks of both engines.
  void move_source_to(Engine& engine) noexcept;

 private:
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

  // The lock and the background thread outlive the engine, but the thread is stopped first.
  Engine(Lock& lock, BackgroundThread& background);
  ~Engine() { destroy_retired(); }

  // So that a Watch or a Timer can be made on an engine.
  operator Reactor&() { return reactor_; }

  // One turn on a caller's thread. Most are short: a pass over the active sources, and nothing else.
  [[gnu::always_inline]] void take_turn() {
    const std::uint64_t turn = turns() + 1;
    turns_.store(turn, std::memory_order_relaxed);
    if (turn < next_full_turn_.load(std::memory_order_relaxed) ? sources_.pass() : take_full_turn()) {
      Yield::on_work();
    } else {
      Yield::on_empty_poll(sources_.weight());
    }
  }
  // Call at a post if ticks() has changed since the last one. It lets Progress tell whether the program had
  // stalled.
  void on_post() {
    if (progress_.awaits_call()) judge_stall();
  }
  // Makes progress until wake(waiter), the deadline or a signal. Unlocks meanwhile. The thread can be
  // cancelled only while it sleeps, and then unwinds from here with the lock held.
  Outcome wait(Waiter& waiter, Clock::time_point deadline);
  void wake(Waiter& waiter);
  // For a caller that polls: sleeps until there is work, but only briefly, since it may be waiting for
  // something else. Unlocks meanwhile.
  void nap(Waiter& waiter);
  // For a caller that has been woken by a descriptor, and will sleep on it again: its turns so far do not
  // count as polling.
  void forget_turns() { polls_from_ = turns() + Progress::kTurnsToPoll; }
  // Sends all that was deferred.
  void flush() { sources_.flush(PollSet::kNever); }

  // Whether callers are polling, so that a source which defers will soon be flushed by one of them.
  bool polling() const { return progress_.state() == Progress::State::polled; }
  // Changes about once a millisecond while callers poll, and once more when they stop.
  std::uint32_t ticks() const { return ticks_.load(std::memory_order_relaxed); }
  // The background thread asks `held_off` before each turn. While that is true it takes none, and asks again
  // about every 50 ms. Timers wait with it; callers' turns go on.
  void hold_off_background_while(std::function<bool()> held_off) noexcept { held_off_ = std::move(held_off); }
  std::uint64_t turns() const { return turns_.load(std::memory_order_relaxed); }
  bool has_sleeping_waiter() const { return sleepers_ != 0; }
  // Memory that any source may use during its poll.
  std::span<std::byte> scratch() { return *scratch_; }

  // Destroys the object once no handler is running.
  void retire(std::unique_ptr<Retirable> object) noexcept;
  // Never call it from a handler, which may be running inside a retired object.
  void destroy_retired() noexcept;

 private:
  friend class Source;
  class BackgroundTurn;

  // The delay of Due::when_idle. It is more than one turn, since a caller that is about to reply often polls
  // its other EVDs first.
  static constexpr std::uint64_t kTurnsToIdle = 4;
  static constexpr std::int32_t kLongestLookInterval = 512;

  void full_turn_by(std::uint64_t turn) {
    if (turn < next_full_turn_.load(std::memory_order_relaxed))
      next_full_turn_.store(turn, std::memory_order_relaxed);
  }
  bool take_full_turn();
  void announce_backlog();
  bool look();
  void serve_armed();
  void do_upkeep();
  void start_polling();
  bool stop_polling();
  void take_over();
  void judge_stall();
  void start_ticking();

  bool spin(Waiter& waiter, Clock::time_point deadline);
  bool sleep(Waiter& waiter, Clock::duration limit);
  bool sleep_as_leader(Waiter& waiter, Clock::duration limit);
  bool sleep_as_follower(Waiter& waiter, Clock::duration limit);
  void let_background_watch() { interrupts_.enable(!polling() && leader_ == nullptr); }

  // On the background thread. Each takes the lock itself.
  void on_interrupt();
  void on_tick();
  void on_alarm();
  bool is_held_off();  // under the lock

  Lock& lock_;
  // Atomic because on_tick() uses them without the lock, so as not to revoke a busy caller's ownership of it.
  // Relaxed order is enough: they only decide when work is done.
  std::atomic<std::uint64_t> turns_{0};
  std::atomic<std::uint64_t> next_full_turn_{0};
  std::atomic<std::uint32_t> ticks_{0};
  std::atomic<bool> upkeep_due_{false};
  std::atomic<Clock::duration> tick_length_{};
  PollSet sources_;
  Progress progress_;
  std::uint64_t polls_from_ = Progress::kTurnsToPoll;  // the turn at which callers next count as polling
  // The turn at which look() next asks epoll. That costs a system call, so the interval grows while the
  // descriptors are quiet.
  std::uint64_t next_look_ = 0;
  std::int32_t look_interval_ = 1;
  Reactor reactor_;
  std::unique_ptr<Retirable> retired_;
  // Page-aligned, so that the kernel's copy into it seldom hits the slow case of soft::trails_closely.
  struct alignas(4096) Scratch : std::array<std::byte, 64 << 10> {};
  std::unique_ptr<Scratch> scratch_;

  EventFd wakeup_;  // makes the reactor ready, and so wakes whoever sleeps on it
  Watch wakeup_watch_;
  Waiter* leader_ = nullptr;  // the waiter that sleeps on the reactor; the others sleep on a futex
  int sleepers_ = 0;

  bool ticking_ = false;
  std::uint64_t turns_at_tick_ = 0;  // used only by the background thread, so it needs no lock
  Clock::time_point armed_at_;
  Alarm ticker_;

  std::function<bool()> held_off_;
  BackgroundThread::Handler interrupts_;
  BackgroundThread::Handler ticker_entry_;
  BackgroundThread::Handler alarms_;  // disabled while the thread is held off
};

inline void Source::defer(Due due) noexcept {
  const std::uint64_t turn =
      due == Due::when_idle ? engine_->turns() + Engine::kTurnsToIdle : PollSet::kNever;
  engine_->sources_.defer(*this, turn);
  engine_->full_turn_by(turn);
  if (!engine_->ticking_) [[unlikely]] {
    engine_->start_ticking();
  }
}

}  // namespace redat::ia
