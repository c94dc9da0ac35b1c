// The engine's turns. engine_wait.cpp has how a caller blocks.
#include "ia/engine.h"

#include <algorithm>

#include "ia/cancellation.h"

namespace redat::ia {

void Source::activate() noexcept { engine_->sources_.activate(*this); }

// A turn with a backlog is long, so the other connections' descriptors get a look after each.
void Source::schedule() noexcept {
  engine_->sources_.add_backlog(*this);
  engine_->hurry();
  if (!engine_->polling()) engine_->wakeup_.set();
}

void Source::join_deferred() noexcept {
  engine_->sources_.defer(*this);
  engine_->has_deferred_.store(true, std::memory_order_relaxed);
  if (!engine_->ticking_) engine_->start_ticking();
}

void Source::withdraw() noexcept { engine_->sources_.remove(*this); }

void Source::move_source_to(Engine& engine) noexcept {
  const bool was_active = active(), was_deferred = deferred();
  withdraw();
  engine_ = &engine;
  if (was_active) schedule();
  if (was_deferred) defer();
}

class Engine::StandbyTurn {
 public:
  explicit StandbyTurn(Engine& engine) : engine_(engine) { engine.lock_.lock_in_background(); }
  ~StandbyTurn() {
    engine_.destroy_retired();
    engine_.lock_.unlock_in_background();
  }

 private:
  Engine& engine_;
};

Engine::Engine(Lock& lock, Standby& standby)
    : lock_(lock),
      scratch_(std::make_unique_for_overwrite<decltype(scratch_)::element_type>()),
      wakeup_watch_(reactor_),
      interrupts_(standby, [this] { on_interrupt(); }),
      ticks_(standby, [this] { on_tick(); }),
      alarms_(standby, [this] { on_alarm(); }) {
  wakeup_watch_.start(wakeup_.fd(), EPOLLIN, [this](std::uint32_t) {
    // One that is meant for a sleeping leader is the leader's to clear.
    if (leader_ == nullptr) wakeup_.clear();
    return false;
  });
  interrupts_.watch(reactor_.fd(), EPOLLIN);
  ticks_.watch(ticker_.fd(), EPOLLIN | EPOLLET);
  alarms_.watch(reactor_.timer_fd(), EPOLLIN | EPOLLET);
}

void Engine::hurry() {
  reactor_.hurry();
  end_short_turns();
}

void Engine::take_full_turn(std::uint64_t turn) {
  if (sources_.has_backlog() && polling() && policy_.on_backlog_resumed(Clock::now()))
    return hand_to_standby();
  constexpr std::int32_t kSystemCallTurns = 16;
  const auto turns = static_cast<std::int32_t>(
      std::min<std::uint64_t>(turn - std::exchange(last_full_turn_, turn), Reactor::kLongestInterval));
  bool found = sources_.poll(static_cast<std::uint32_t>(turns));
  bool interrupted = false;
  if (reactor_.due(sources_.costly() != nullptr ? kSystemCallTurns : turns, found) ||
      (!found && sources_.empty())) {
    const bool was_armed = !sources_.needs_arming;
    found |= dispatch();
    interrupted = was_armed && sources_.needs_arming;
  }
  if (!polling() && (found || sources_.needs_arming)) {
    if (found) policy_.on_caller_found_work();
    // A peer that writes directly rings now and then, with no work to find, in case somebody polls.
    if (found ? policy_.callers_keep_up() : interrupted && !sources_.empty() && policy_.on_interrupt()) {
      start_polling();
    } else {
      arm_sources();
    }
  }
  if (retired_) destroy_retired();
  if (!polling()) return;
  if (sources_.has_backlog()) policy_.on_backlog_left(Clock::now());
  if (sources_.costly() != nullptr) return stand_in_for_tick();
  if (sources_.empty() || sources_.has_backlog()) return;
  // A look that was put off for work must not make every turn of a busy caller a full one.
  constexpr std::int32_t kPutOff = 64;
  const std::int32_t left = reactor_.turns_left();
  const bool hurried = left <= -Reactor::kLongestInterval;
  short_until_.store(turn + static_cast<std::uint64_t>(left > 0  ? left
                                                       : hurried ? 0
                                                                 : kPutOff),
                     std::memory_order_relaxed);
}

// Beside a turn's system call the clock is cheap, and a wake-up costs far more than setting the timer.
void Engine::stand_in_for_tick() {
  const Clock::time_point now = Clock::now();
  if (!policy_.on_timed_turn(now)) return;
  ticker_.set(now + 2 * ProgressPolicy::kTick);
  hurry();
  flush(true);
}

bool Engine::dispatch() {
  const Pollable* const costly = sources_.costly();
  const auto [ready, found] = reactor_.dispatch();
  if (ready > 0) sources_.needs_arming = true;
  // The busy socket is polled anyway, so its own events say nothing about the others.
  reactor_.set_next_look(found && (ready > 1 || costly == nullptr || costly != sources_.costly()));
  return found;
}

void Engine::on_handshake() {
  constexpr std::uint32_t kHandshakesPerTurn = 4;
  const std::uint32_t earlier = policy_.on_handshake(Clock::now());
  if (!polling() && policy_.in_handshake_storm()) start_polling();
  if (polling() && earlier % kHandshakesPerTurn == 0) take_full_turn(policy_.on_caller_turn());
}

// Leaves every active source armed with nothing waiting, or else makes the reactor ready so that whoever
// sleeps on it comes back. Returns whether there was work.
bool Engine::arm_sources() {
  constexpr int kMostPasses = 4;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    sources_.arm();
    if (!sources_.poll() && !sources_.needs_arming) return pass > 0;
    if (sources_.has_backlog() || lock_.has_sleepers()) break;
  }
  wakeup_.set();
  return true;
}

void Engine::flush(bool overdue) {
  has_deferred_.store(false, std::memory_order_relaxed);
  sources_.flush(overdue);
}

void Engine::start_polling() {
  const bool tick_may_be_long = policy_.tick_length(false) > ProgressPolicy::kTick;
  policy_.start_polling(Clock::now());
  sources_.disarm();
  let_standby_watch();
  if (!ticking_ || tick_may_be_long) start_ticking();
  if (leader_ != nullptr) wakeup_.set();  // it becomes a follower
}

// Returns whether work was waiting.
bool Engine::stop_polling() {
  policy_.stop_polling();
  end_short_turns();
  const bool found = arm_sources();
  flush(true);
  return found;
}

void Engine::hand_to_standby() {
  bool waiting = dispatch();
  waiting |= stop_polling();
  policy_.on_taken_over(Clock::now(), waiting);
  let_standby_watch();
}

void Engine::start_ticking() {
  ticking_ = true;
  ticker_.set(Clock::now() + ProgressPolicy::kTick);
}

// An entry that is enabled again reports what it had missed.
bool Engine::standby_is_barred() {
  constexpr auto kAskAgain = std::chrono::milliseconds(50);
  const bool barred = barred_ && barred_();
  if (barred) {
    interrupts_.enable(false);
    ticker_.set(Clock::now() + kAskAgain);
  } else if (!alarms_.enabled()) {
    let_standby_watch();
  }
  alarms_.enable(!barred);
  return barred;
}

void Engine::on_interrupt() {
  const StandbyTurn locked(*this);
  if (!interrupts_.enabled() || standby_is_barred()) return;
  const bool found = dispatch();
  if (policy_.on_interrupt()) return start_polling();
  if (arm_sources() || found) policy_.on_standby_found_work();
}

void Engine::on_tick() {
  hurry();  // however slowly callers poll
  const ProgressPolicy::Tick tick =
      policy_.on_tick(Clock::now(), has_deferred_.load(std::memory_order_relaxed));
  if (tick != ProgressPolicy::Tick::skip || !alarms_.enabled()) {
    const StandbyTurn locked(*this);
    if (standby_is_barred()) return;
    if (tick == ProgressPolicy::Tick::take_over && polling()) {
      hand_to_standby();
    } else {
      flush(true);
      if (!polling() && sources_.needs_arming) arm_sources();
    }
    ticking_ = policy_.needs_ticks() || sources_.has_deferred();
    if (!ticking_) return;
  }
  ticker_.set(Clock::now() + policy_.tick_length(followers_.load(std::memory_order_relaxed) != 0));
}

void Engine::on_alarm() {
  const StandbyTurn locked(*this);
  if (standby_is_barred()) return;
  // What has already arrived wins over a deadline, even if this process was stopped until after it.
  if (reactor_.timer_due()) dispatch();
  reactor_.run_timers();
  if (!polling()) arm_sources();
}

void Engine::retire(std::unique_ptr<Retirable> object) noexcept {
  if (!object) return;
  object->next_retired_ = std::move(retired_);
  retired_ = std::move(object);
  end_short_turns();
}

void Engine::destroy_retired() noexcept {
  while (retired_) {
    const Uncancellable held;
    const std::unique_ptr<Retirable> object = std::move(retired_);
    retired_ = std::move(object->next_retired_);
  }
}

}  // namespace redat::ia
