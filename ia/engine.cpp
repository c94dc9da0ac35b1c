// The engine's turns, and the lease by which callers take over from the standby thread.
#include "ia/engine.h"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <type_traits>

#include "ia/cancellation.h"
#include "ia/error.h"
#include "ia/log.h"
#include "ia/standby.h"

namespace redat::ia {
namespace {

// Callers take the lease after this many finds in a row. A lease that lapses with work waiting has stalled an
// application that spins on memory, so each such lapse raises the bar.
constexpr std::uint32_t kLeastCredit = 8;
constexpr std::uint32_t kMostCredit = 1024;
// A caller that waits on a descriptor of its own makes far fewer turns than this for each event.
constexpr std::uint32_t kBusyTurns = 16;
constexpr std::uint32_t kHandshakesPerTurn = 4;
constexpr auto kTick = std::chrono::milliseconds(1);
constexpr std::uint32_t kLongestTicks = 8;
constexpr auto kSteadyLease = std::chrono::milliseconds(8);

// Quiet descriptors are looked at once in this many turns; a turn that makes a system call counts for more.
constexpr std::int32_t kLongestInterval = 512;
constexpr std::int32_t kSystemCallTurns = 16;

constexpr std::uint32_t kTurnsToCool = 4096;
constexpr int kAlwaysHot = 4;
// A pass over this many idle sources costs about as much as a doorbell.
constexpr int kMostHot = 256;

// Passes in one hold of the lock, so that a stream of work cannot keep callers out.
constexpr int kMostPasses = 16;

// One failed handler, out of memory as a rule, must not take the other connections' events with it.
// Returns false after a failure, else the result of the call if it has one, else true.
template <typename Call>
bool survive(const Call& call) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return true;
    } else {
      return call();
    }
  } catch (const std::exception& error) {
    log(Level::error, "progress: ", error.what());
    return false;
  }
}

class StandbyTurn {
 public:
  StandbyTurn(Lock& lock, Engine& engine) : held_(lock), engine_(engine) {}
  ~StandbyTurn() { engine_.destroy_retired(); }

 private:
  std::lock_guard<Lock> held_;
  Engine& engine_;
};

}  // namespace

Engine::Engine(Lock& lock)
    : lock_(lock),
      credit_needed_(kLeastCredit),
      descriptors_(Fd::make("create an epoll set", epoll_create1, EPOLL_CLOEXEC)),
      standby_set_(Fd::make("create an epoll set", epoll_create1, EPOLL_CLOEXEC)),
      nudge_watch_(*this) {
  epoll_event event{EPOLLIN, {}};
  if (epoll_ctl(standby_set_.get(), EPOLL_CTL_ADD, descriptors_.get(), &event) != 0) {
    fail_errno(errno, "watch a descriptor");
  }
  nudge_watch_.start(nudge_.fd(), EPOLLIN, [this](std::uint32_t) {
    // A nudge for a sleeping leader is the leader's to clear.
    if (leader_ == nullptr) nudge_.clear();
    return false;
  });
  standby_ = std::make_unique<Standby>(*this, standby_set_.get());
}

Engine::~Engine() {
  standby_.reset();
  destroy_retired();
}

void Engine::start() { standby_->start(); }

void Engine::stop() { standby_->stop(); }

void Engine::poll() {
  const std::uint32_t turn = turns_.load(std::memory_order_relaxed) + 1;
  turns_.store(turn, std::memory_order_relaxed);
  bool found = poll_sources();
  const std::int32_t left =
      until_descriptors_.load(std::memory_order_relaxed) - (focused_ != nullptr ? kSystemCallTurns : 1);
  until_descriptors_.store(left, std::memory_order_relaxed);
  // A caller that has just found work is kept waiting only if the descriptors are long overdue.
  if (found ? left < -kLongestInterval : left <= 0 || hot_ == nullptr) found |= poll_descriptors();
  if (turn % kTurnsToCool == 0) cool_idle_sources();
  if (!leased() && (found || needs_arming_)) [[unlikely]] {
    if (found && ++credit_ >= credit_needed_) {
      take_lease();
    } else {
      arm_sources();
    }
  }
  if (retired_) [[unlikely]] {
    destroy_retired();
  }
}

void Engine::on_handshake() {
  const Clock::time_point now = Clock::now();
  handshakes_ = now - std::exchange(last_handshake_, now) < kTick ? handshakes_ + 1 : 0;
  if (handshakes_ == 0) standby_->outrank_caller();  // it may have changed its policy since the open
  if (!leased() && handshakes_ >= credit_needed_) take_lease();
  if (leased() && handshakes_ % kHandshakesPerTurn == 0) poll();
}

// The list is newest first, so in a crowd the longest hot go back to their descriptors.
[[gnu::always_inline]] inline bool Engine::poll_sources() {
  bool found = false;
  int position = 0;
  for (Source* source = hot_; source != nullptr; source = next_polled_) {
    next_polled_ = source->next_hot_;
    if (++position > kMostHot ? cool_unless_busy(*source) : survive([source] { return source->poll(); })) {
      source->last_busy_ = turn();
      found = true;
    }
  }
  return found;
}

bool Engine::poll_descriptors() {
  const Uncancellable held;
  ready_count_ = epoll_wait(descriptors_.get(), ready_.data(), static_cast<int>(ready_.size()), 0);
  const Source* const focused = focused_;
  if (ready_count_ > 0) needs_arming_ = true;
  bool found = false;
  for (int index = 0; index < ready_count_; ++index) {
    const epoll_event event = ready_[static_cast<std::size_t>(index)];
    if (event.data.ptr == nullptr) continue;
    // A copy, since the handler may replace or destroy itself. Small handlers copy without allocating.
    found |=
        survive([&] { return Watch::Handler(static_cast<Watch*>(event.data.ptr)->handler_)(event.events); });
  }
  // The focused socket is polled anyway, so its own events say nothing about the others.
  const bool others_busy = found && (ready_count_ > 1 || focused == nullptr || focused != focused_);
  descriptor_interval_ =
      others_busy ? 1 : std::min(descriptor_interval_ + descriptor_interval_ / 8 + 1, kLongestInterval);
  until_descriptors_.store(descriptor_interval_, std::memory_order_relaxed);
  ready_count_ = 0;
  return found;
}

// Leaves every hot source armed with nothing waiting, or else makes the descriptors ready so that whoever
// sleeps on them comes back.
bool Engine::arm_sources() {
  for (int pass = 0; pass < kMostPasses; ++pass) {
    needs_arming_ = false;
    for (Source* source = hot_; source != nullptr; source = source->next_hot_) source->arm();
    if (!poll_sources() && !needs_arming_) return pass > 0;
  }
  nudge_.set();
  return true;
}

// Returns whether the source had work, and so stays hot.
bool Engine::cool_unless_busy(Source& source) {
  source.arm();
  const bool busy = survive([&source] { return source.poll(); });
  if (!busy) {
    cool(source);
  } else if (leased() && source.hot_) {
    source.disarm();
  }
  return busy;
}

void Engine::cool_idle_sources() {
  int kept = 0;
  for (Source* source = hot_; source != nullptr; source = next_polled_) {
    next_polled_ = source->next_hot_;
    const std::uint32_t idle = turn() - source->last_busy_;
    // Polling a few idle sources costs less than the doorbell that would wake one.
    if (idle < kTurnsToCool || (idle < 64 * kTurnsToCool && ++kept <= kAlwaysHot)) continue;
    cool_unless_busy(*source);
  }
}

void Engine::flush_deferred(bool overdue) {
  overdue_ = overdue;
  needs_tick_.store(false, std::memory_order_relaxed);
  flushing_ = std::exchange(deferred_, nullptr);
  while (Source* source = flushing_) {
    flushing_ = source->next_deferred_;
    source->deferred_ = false;
    survive([source] { source->flush(); });
  }
  overdue_ = false;
}

void Engine::take_lease() {
  leased_.store(true, std::memory_order_relaxed);
  leased_since_ = Clock::now();
  for (Source* source = hot_; source != nullptr; source = source->next_hot_) source->disarm();
  let_standby_watch(false);
  start_ticking();
  if (leader_ != nullptr) nudge_.set();  // it becomes a follower
}

// Returns whether work was waiting.
bool Engine::end_lease() {
  leased_.store(false, std::memory_order_relaxed);
  const bool found = arm_sources();
  flush_deferred(true);
  return found;
}

void Engine::let_standby_watch(bool watch) {
  if (std::exchange(standby_watches_, watch) == watch) return;
  epoll_event event{watch ? std::uint32_t{EPOLLIN} : 0, {}};
  epoll_ctl(standby_set_.get(), EPOLL_CTL_MOD, descriptors_.get(), &event);
}

void Engine::start_ticking() noexcept {
  if (!std::exchange(ticking_, true)) standby_->start_ticking();
}

void Engine::on_descriptors() {
  const StandbyTurn locked(lock_, *this);
  if (!standby_watches_) return;
  const bool found = poll_descriptors();
  if (leases_readily_ && turn() - std::exchange(turns_at_visit_, turn()) >= kBusyTurns) return take_lease();
  if (arm_sources() || found) credit_ = 0;
}

bool Engine::on_tick() {
  ticks_.store(ticks() + 1, std::memory_order_relaxed);
  const std::uint32_t turns = turn();
  const bool polled = std::exchange(turns_at_tick_, turns) != turns;
  // However slowly callers poll, their next turn looks at the descriptors.
  until_descriptors_.store(-2 * kLongestInterval, std::memory_order_relaxed);
  if (polled && leased() && !needs_tick_.load(std::memory_order_relaxed)) {
    ++quiet_ticks_;
    return true;
  }
  quiet_ticks_ = 0;
  // A caller that was preempted for this tick may hold the lock. The next tick will do as well.
  if (polled && ++ticks_skipped_ % 2 != 0) return true;

  const StandbyTurn locked(lock_, *this);
  if (leased() && !polled) {
    const bool steady = Clock::now() - leased_since_ > kSteadyLease;
    bool stalled = poll_descriptors();
    stalled |= end_lease();
    credit_needed_ = steady    ? kLeastCredit
                     : stalled ? std::min(credit_needed_ * 2, kMostCredit)
                               : credit_needed_;
    credit_ = 0;
    let_standby_watch(leader_ == nullptr);
  } else {
    flush_deferred(true);
    if (!leased() && needs_arming_) arm_sources();
  }
  ticking_ = leased() || polled || deferred_ != nullptr;
  return ticking_;
}

Clock::duration Engine::tick_length() const {
  return kTick * (leases_readily_ ? std::clamp(quiet_ticks_, 1U, kLongestTicks) : 1U);
}

void Engine::on_alarm() {
  const StandbyTurn locked(lock_, *this);
  const Clock::time_point now = Clock::now();
  // What has already arrived wins over a deadline, even if this process was stopped until after it.
  if (!timers_.empty() && timers_.begin()->first <= now) poll_descriptors();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    Timer& timer = *timers_.begin()->second;
    timer.cancel();
    survive(std::exchange(timer.handler_, {}));  // the handler may destroy its Timer
  }
  if (!leased()) arm_sources();
  alarm_ = timers_.empty() ? Clock::time_point::max() : timers_.begin()->first;
  if (!timers_.empty()) standby_->set_alarm(alarm_);
}

void Engine::on_user_changed() {
  const StandbyTurn locked(lock_, *this);
  if (user_handler_) user_handler_();
}

}  // namespace redat::ia
