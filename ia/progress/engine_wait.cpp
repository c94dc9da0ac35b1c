// How a caller blocks: it spins briefly, then sleeps on the reactor, or on a futex if another thread is
// already making progress.
#include <cxxabi.h>
#include <poll.h>
#include <pthread.h>

#include <cerrno>

#include "ia/os/cancellation.h"
#include "ia/os/timespec.h"
#include "ia/progress/engine.h"

namespace redat::ia {
namespace {

constexpr Clock::duration kLongestSleep = std::chrono::hours(1);
// A sleep and a wake-up cost about this much.
constexpr Clock::duration kLongestSpin = std::chrono::microseconds(50);
constexpr Clock::duration kLongestNap = std::chrono::microseconds(200);

// Makes the sleep a cancellation point as the C library does, by allowing asynchronous cancellation around
// it. So this frame must have no destructor.
[[gnu::noinline]] bool cancellable_futex_wait(std::atomic<std::uint32_t>& word, Clock::duration limit) {
  int previous = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &previous);
  const bool undisturbed = futex_wait(word, 0, limit.count());
  pthread_setcanceltype(previous, nullptr);
  return undisturbed;
}

}  // namespace

Engine::Outcome Engine::wait(Waiter& waiter, Clock::time_point deadline) {
  {
    const Uncancellable held;
    Lock::stop_owning();
    if (spin(waiter, deadline)) return Outcome::woken;
    // Arm the sources before sleeping, since this thread may be the only one that was polling.
    if (Clock::now() < deadline) stop_polling();
  }
  Outcome outcome = Outcome::woken;
  ++sleepers_;
  while (!waiter.woken() && outcome == Outcome::woken) {
    const Clock::duration limit = std::min(deadline - Clock::now(), kLongestSleep);
    try {
      if (limit <= limit.zero()) {
        outcome = Outcome::timed_out;
      } else if (!sleep(waiter, limit)) {
        outcome = Outcome::interrupted;
      }
    } catch (const abi::__forced_unwind&) {
      lock_.lock();
      --sleepers_;
      if (leader_ == &waiter) leader_ = nullptr;
      let_background_watch();
      throw;
    }
  }
  --sleepers_;
  let_background_watch();
  return waiter.woken() ? Outcome::woken : outcome;
}

bool Engine::spin(Waiter& waiter, Clock::time_point deadline) {
  const Clock::time_point until = std::min(Clock::now() + kLongestSpin, deadline);
  for (bool spins = true; spins && !waiter.woken();) {
    take_turn();
    if (waiter.woken()) break;
    if (Yield::is_due() || lock_.has_sleepers()) {
      lock_.unlock();
      spins = !Yield::is_due() || Yield::offer_core();
      lock_.lock();
      if (!spins && Clock::now() >= deadline) nap(waiter);
    }
    spins = spins && Clock::now() < until;
  }
  return waiter.woken();
}

void Engine::nap(Waiter& waiter) {
  const Uncancellable held;
  if (!stop_polling() && !waiter.woken()) sleep(waiter, kLongestNap);
  let_background_watch();
  Yield::on_napped();
}

bool Engine::sleep(Waiter& waiter, Clock::duration limit) {
  return leader_ == nullptr && !polling() ? sleep_as_leader(waiter, limit) : sleep_as_follower(waiter, limit);
}

// The leader sleeps on the reactor and serves it on waking, in the background thread's place. A follower
// sleeps on its own futex. Both return false if a signal handler ran.
bool Engine::sleep_as_leader(Waiter& waiter, Clock::duration limit) {
  leader_ = &waiter;
  waiter.asleep_ = true;
  let_background_watch();
  pollfd reactor{reactor_.fd(), POLLIN, 0};
  const timespec timeout = to_timespec(limit);
  lock_.unlock();
  const bool interrupted = ppoll(&reactor, 1, &timeout, nullptr) < 0 && errno == EINTR;
  const Uncancellable held;
  lock_.lock();
  waiter.asleep_ = false;
  leader_ = nullptr;
  wakeup_.clear();
  if (polling()) return !interrupted;

  serve_armed();
  if (!waiter.woken()) flush();
  destroy_retired();
  return !interrupted;
}

bool Engine::sleep_as_follower(Waiter& waiter, Clock::duration limit) {
  waiter.asleep_ = true;
  lock_.unlock();
  const bool undisturbed = cancellable_futex_wait(waiter.woken_, limit);
  lock_.lock();
  waiter.asleep_ = false;
  return undisturbed;
}

void Engine::wake(Waiter& waiter) {
  waiter.woken_.store(1, std::memory_order_relaxed);  // the lock orders the rest
  if (!std::exchange(waiter.asleep_, false)) return;
  if (&waiter == leader_) {
    wakeup_.set();
  } else {
    futex_wake(waiter.woken_);
  }
}

}  // namespace redat::ia
