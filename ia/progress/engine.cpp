// The engine's turns. engine_wait.cpp has how a caller blocks.
#include "ia/progress/engine.h"

#include <algorithm>

#include "ia/os/cancellation.h"

namespace redat::ia {
namespace {

Clock::duration time_off_core() {
  timespec ran{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
  return Clock::now().time_since_epoch() - std::chrono::seconds(ran.tv_sec) -
         std::chrono::nanoseconds(ran.tv_nsec);
}

}  // namespace

bool Source::serve() {
  const bool found = engine_->sources_.serve(*this);
  engine_->announce_backlog();
  return found;
}

void Source::activate() noexcept { engine_->sources_.activate(*this); }

void Source::schedule() noexcept {
  engine_->sources_.add_backlog(*this);
  engine_->announce_backlog();
}

void Source::withdraw() noexcept { engine_->sources_.remove(*this); }

void Source::move_source_to(Engine& engine) noexcept {
  const bool was_active = active(), was_deferred = deferred();
  withdraw();
  engine_ = &engine;
  if (was_active) {
    schedule();
    if (!engine.polling()) {
      arm(false);
      engine.armed_at_ = Clock::now();
      if (!engine.ticking_) engine.start_ticking();  // for the poll at PollSet::kLastLookAfter
    }
  }
  if (was_deferred) defer(Due::when_idle);
}

class Engine::BackgroundTurn {
 public:
  explicit BackgroundTurn(Engine& engine) : engine_(engine) { engine.lock_.lock_in_background(); }
  ~BackgroundTurn() {
    engine_.destroy_retired();
    engine_.lock_.unlock_in_background();
  }

 private:
  Engine& engine_;
};

Engine::Engine(Lock& lock, BackgroundThread& background)
    : lock_(lock),
      scratch_(std::make_unique_for_overwrite<Scratch>()),
      wakeup_watch_(reactor_),
      interrupts_(background, [this] { on_interrupt(); }),
      ticker_entry_(background, [this] { on_tick(); }),
      alarms_(background, [this] { on_alarm(); }) {
  wakeup_watch_.start(wakeup_.fd(), EPOLLIN, [this](std::uint32_t) {
    // If a leader is asleep, the wake-up is for it, and must stay set until it has woken.
    if (leader_ == nullptr) wakeup_.clear();
    return false;
  });
  interrupts_.watch(reactor_.fd(), EPOLLIN);
  ticker_entry_.watch(ticker_.fd(), EPOLLIN | EPOLLET);
  alarms_.watch(reactor_.timer_fd(), EPOLLIN | EPOLLET);
}

// Makes sure that some thread serves the backlog. Callers that poll do so in their next turn. Otherwise
// wakeup_ wakes whoever sleeps on the reactor.
void Engine::announce_backlog() {
  if (!sources_.has_backlog()) return;
  full_turn_by(0);
  if (!polling()) wakeup_.set();
}

bool Engine::take_full_turn() {
  const std::uint64_t turn = turns();
  if (!polling()) {
    on_post();
    if (turn >= polls_from_) start_polling();
  } else if (sources_.has_backlog() && progress_.is_throttled(turn, Clock::now())) {
    stop_polling();
    let_background_watch();
    return true;
  }
  bool found = sources_.pass();
  // Serving a backlog takes long, so each such turn also asks epoll about the other connections.
  const bool moved_much = sources_.serve_backlog();
  const bool upkeep = upkeep_due_.load(std::memory_order_relaxed) && upkeep_due_.exchange(false);
  // A caller that has just found work skips the epoll call, unless that is long overdue.
  const std::uint64_t patience =
      found ? static_cast<std::uint64_t>(kLongestLookInterval / sources_.weight()) : 0;
  if (turn >= next_look_ + patience || moved_much || upkeep || sources_.empty())
    found |= look() || moved_much;
  if (upkeep) do_upkeep();
  const std::uint64_t next_flush = sources_.flush(turn);
  destroy_retired();
  if (sources_.has_backlog()) {
    progress_.on_backlog_left(turn, Clock::now());
    announce_backlog();
  }
  const bool takes_short_turns = polling() && !sources_.has_backlog() && !sources_.empty();
  next_full_turn_.store(takes_short_turns ? std::min(next_look_, next_flush) : 0, std::memory_order_relaxed);
  return found;
}

// Asks epoll without blocking, runs the handlers, and sets the turn of the next look. Returns whether there
// was work.
bool Engine::look() {
  const Pollable* const costly = sources_.costly();
  const auto [ready, found] = reactor_.dispatch();
  // Every turn reads the busy socket anyway, so an event of that socket alone does not shorten the interval.
  const bool busy = found && (ready > 1 || costly == nullptr || costly != sources_.costly());
  look_interval_ = busy ? 1 : std::min(look_interval_ + look_interval_ / 8 + 1, kLongestLookInterval);
  next_look_ = turns() + 1 + static_cast<std::uint64_t>(look_interval_ / sources_.weight());
  return found;
}

// For a thread that the reactor has woken.
void Engine::serve_armed() {
  look();
  sources_.serve_backlog();
  announce_backlog();
}

void Engine::do_upkeep() {
  flush();
  sources_.sweep(Clock::now());
}

void Engine::start_polling() {
  polls_from_ = turns() + Progress::kTurnsToPoll;
  progress_.on_callers_poll(Clock::now());
  if (!polling()) return;
  sources_.disarm();
  progress_.on_polling_started(time_off_core());
  let_background_watch();
  tick_length_.store(progress_.tick(), std::memory_order_relaxed);
  if (!ticking_) start_ticking();
  if (leader_ != nullptr) wakeup_.set();  // wakes the leader, which then sleeps on as a follower
}

// Arms the sources and flushes what was deferred. Returns whether work was waiting.
bool Engine::stop_polling() {
  bool found = false;
  if (polling()) {
    progress_.on_callers_stop();
    ticks_.fetch_add(1, std::memory_order_relaxed);
    full_turn_by(0);
    armed_at_ = Clock::now();
    found = sources_.pass();
    found |= sources_.arm();
  }
  polls_from_ = turns() + Progress::kTurnsToPoll;
  flush();
  announce_backlog();
  return found;
}

void Engine::take_over() {
  bool waiting = stop_polling();
  waiting |= look();
  progress_.on_taken_over(Clock::now(), waiting);
  let_background_watch();
}

void Engine::judge_stall() { progress_.on_call(Clock::now(), time_off_core()); }

void Engine::start_ticking() {
  ticking_ = true;
  ticker_.set(Clock::now() + progress_.tick());
}

// Asks `held_off_`, and disables the thread's handlers while it says yes. No event is lost: epoll reports a
// descriptor that is ready when its handler is enabled again.
bool Engine::is_held_off() {
  const bool held_off = held_off_ && held_off_();
  if (held_off) {
    interrupts_.enable(false);
    ticker_.set(Clock::now() + std::chrono::milliseconds(50));
  } else if (!alarms_.enabled()) {
    let_background_watch();
  }
  alarms_.enable(!held_off);
  return held_off;
}

void Engine::on_interrupt() {
  const BackgroundTurn locked(*this);
  if (interrupts_.enabled() && !is_held_off()) serve_armed();
}

void Engine::on_tick() {
  const auto callers_poll = [this] { return std::exchange(turns_at_tick_, turns()) != turns() && polling(); };
  ticks_.fetch_add(1, std::memory_order_relaxed);
  if (alarms_.enabled() && callers_poll()) {
    upkeep_due_.store(true, std::memory_order_relaxed);
    next_full_turn_.store(0, std::memory_order_relaxed);
  } else {
    const BackgroundTurn locked(*this);
    if (is_held_off()) return;
    const bool is_last_look = !polling() && Clock::now() - armed_at_ >= PollSet::kLastLookAfter;
    if (!polling()) {
      sources_.arm();
    } else if (!callers_poll()) {
      take_over();
    }
    do_upkeep();
    announce_backlog();
    ticking_ = !is_last_look || sources_.has_deferred();
    tick_length_.store(progress_.tick(), std::memory_order_relaxed);
    if (!ticking_) return;
  }
  ticker_.set(Clock::now() + tick_length_.load(std::memory_order_relaxed));
}

void Engine::on_alarm() {
  const BackgroundTurn locked(*this);
  if (is_held_off()) return;
  // What has already arrived wins over a deadline, even if this process was stopped until after it.
  if (reactor_.timer_due()) look();
  reactor_.run_timers();
  announce_backlog();  // look() may have cleared wakeup_
}

void Engine::retire(std::unique_ptr<Retirable> object) noexcept {
  if (!object) return;
  object->next_retired_ = std::move(retired_);
  retired_ = std::move(object);
  full_turn_by(0);
}

void Engine::destroy_retired() noexcept {
  while (retired_) {
    const Uncancellable held;
    const std::unique_ptr<Retirable> object = std::move(retired_);
    retired_ = std::move(object->next_retired_);
  }
}

}  // namespace redat::ia
