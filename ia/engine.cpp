// The engine's turns. engine_wait.cpp has how a caller blocks.
#include "ia/engine.h"

#include "ia/cancellation.h"

namespace redat::ia {

void Source::activate() noexcept { engine_->sources_.activate(*this); }

// A turn with a backlog is long, so the other connections' descriptors get a look after each.
void Source::schedule() noexcept {
  engine_->sources_.add_backlog(*this);
  engine_->reactor_.hurry();
  if (!engine_->polling()) engine_->wakeup_.set();
}

void Source::defer() noexcept {
  if (deferred()) return;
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

void Engine::take_turn() {
  constexpr std::int32_t kSystemCallTurns = 16;
  policy_.on_caller_turn();
  bool found = sources_.poll();
  if (reactor_.due(sources_.costly() != nullptr ? kSystemCallTurns : 1, found) ||
      (!found && sources_.empty()))
    found |= dispatch();
  if (!polling() && (found || sources_.needs_arming)) [[unlikely]] {
    if (found) policy_.on_caller_found_work();
    if (found && policy_.callers_keep_up()) {
      start_polling();
    } else {
      arm_sources();
    }
  }
  if (retired_) [[unlikely]] {
    destroy_retired();
  }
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
  if (polling() && earlier % kHandshakesPerTurn == 0) take_turn();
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
  const bool found = arm_sources();
  flush(true);
  return found;
}

void Engine::start_ticking() {
  ticking_ = true;
  ticker_.set(Clock::now() + ProgressPolicy::kTick);
}

void Engine::on_interrupt() {
  const StandbyTurn locked(*this);
  if (!interrupts_.enabled()) return;
  const bool found = dispatch();
  if (policy_.on_interrupt()) return start_polling();
  if (arm_sources() || found) policy_.on_standby_found_work();
}

void Engine::on_tick() {
  reactor_.hurry();  // however slowly callers poll
  const ProgressPolicy::Tick tick = policy_.on_tick(has_deferred_.load(std::memory_order_relaxed));
  if (tick != ProgressPolicy::Tick::skip) {
    const StandbyTurn locked(*this);
    if (tick == ProgressPolicy::Tick::take_over && polling()) {
      bool waiting = dispatch();
      waiting |= stop_polling();
      policy_.on_taken_over(Clock::now(), waiting);
      let_standby_watch();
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
  // What has already arrived wins over a deadline, even if this process was stopped until after it.
  if (reactor_.timer_due()) dispatch();
  reactor_.run_timers();
  if (!polling()) arm_sources();
}

void Engine::retire(std::unique_ptr<Retirable> object) noexcept {
  if (!object) return;
  object->next_retired_ = std::move(retired_);
  retired_ = std::move(object);
}

void Engine::destroy_retired() noexcept {
  while (retired_) {
    const Uncancellable held;
    const std::unique_ptr<Retirable> object = std::move(retired_);
    retired_ = std::move(object->next_retired_);
  }
}

}  // namespace redat::ia
