// How a caller blocks: it spins briefly, then sleeps on the engine's descriptors, or on a futex if another
// thread is already making progress.
#include <cxxabi.h>
#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <cerrno>

#include "ia/cancellation.h"
#include "ia/engine.h"

namespace redat::ia {
namespace {

using std::chrono::nanoseconds;

constexpr nanoseconds kLongestSpin = std::chrono::microseconds(64);
constexpr nanoseconds kLongestSleep = std::chrono::hours(1);
constexpr int kTurnsPerClockRead = 8;

// Makes the sleep a cancellation point as the C library does. The frame must hold nothing to clean up.
[[gnu::noinline]] bool cancellable_futex_wait(std::atomic<std::uint32_t>& word, Clock::duration limit) {
  int previous = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &previous);
  const bool undisturbed = futex_wait(word, 0, limit.count());
  pthread_setcanceltype(previous, nullptr);
  return undisturbed;
}

}  // namespace

// A thread can be cancelled only while it sleeps, and then unwinds from here with the lock held.
Engine::Outcome Engine::wait(Waiter& waiter, Clock::time_point deadline) {
  {
    const Uncancellable held;
    if (spin(waiter, deadline)) return Outcome::woken;
    // The lease may be this thread's own, and then nobody would poll.
    if (Clock::now() < deadline) end_lease();
  }
  Outcome outcome = Outcome::woken;
  while (waiter.woken_.load(std::memory_order_relaxed) == 0) {
    const Clock::time_point now = Clock::now();
    const nanoseconds limit = std::min(deadline - now, kLongestSleep);
    if (now >= deadline) {
      outcome = Outcome::timed_out;
      break;
    }
    try {
      if (leader_ == nullptr && !leased() ? lead(waiter, limit) : follow(waiter, limit)) continue;
    } catch (const abi::__forced_unwind&) {
      lock_.lock();
      if (leader_ == &waiter) {
        leader_ = nullptr;
        nudge_.clear();
      } else {
        --followers_;
      }
      if (!leased() && leader_ == nullptr) let_standby_watch(true);
      throw;
    }
    outcome = Outcome::interrupted;
    break;
  }
  if (!leased() && leader_ == nullptr) {
    // A thread that waits again and again keeps the descriptors in between, which saves two system calls.
    if (outcome == Outcome::woken && followers_ == 0 && credit_ >= credit_needed_) {
      take_lease();
    } else {
      let_standby_watch(true);
    }
  }
  return waiter.woken_.load(std::memory_order_relaxed) != 0 ? Outcome::woken : outcome;
}

// Each spin that fails halves the next, so that ranks which share a core soon stop wasting it. Every
// sixteenth has the full length again, to notice when spinning pays once more.
bool Engine::spin(Waiter& waiter, Clock::time_point deadline) {
  const nanoseconds length = kLongestSpin / (1U << std::min(failed_spins_ % 16, 5U));
  const Clock::time_point until = std::min(Clock::now() + length, deadline);
  do {
    for (int turn = 0; turn < kTurnsPerClockRead; ++turn) {
      poll();
      if (waiter.woken_.load(std::memory_order_relaxed) == 0) idle();
      if (waiter.woken_.load(std::memory_order_relaxed) == 0) continue;
      failed_spins_ = 0;
      return true;
    }
    lock_.unlock();
    lock_.give_way();
    lock_.lock();
  } while (Clock::now() < until);
  ++failed_spins_;
  return false;
}

bool Engine::lead(Waiter& waiter, Clock::duration limit) {
  let_standby_watch(false);
  leader_ = &waiter;
  waiter.asleep_ = true;
  pollfd descriptors{descriptors_.get(), POLLIN, 0};
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(limit);
  const timespec timeout{seconds.count(), (limit - seconds).count()};
  lock_.unlock();
  const bool interrupted = ppoll(&descriptors, 1, &timeout, nullptr) < 0 && errno == EINTR;
  const Uncancellable held;
  lock_.lock();
  waiter.asleep_ = false;
  leader_ = nullptr;
  nudge_.clear();
  if (leased()) return !interrupted;

  turns_.store(turn() + 1, std::memory_order_relaxed);
  const bool found = poll_descriptors();
  if (arm_sources() || found) ++credit_;
  if (waiter.woken_.load(std::memory_order_relaxed) == 0) flush_deferred(true);
  destroy_retired();
  return !interrupted;
}

bool Engine::follow(Waiter& waiter, Clock::duration limit) {
  ++followers_;
  waiter.asleep_ = true;
  lock_.unlock();
  const bool undisturbed = cancellable_futex_wait(waiter.woken_, limit);
  lock_.lock();
  waiter.asleep_ = false;
  --followers_;
  return undisturbed;
}

void Engine::wake(Waiter& waiter) {
  waiter.woken_.store(1, std::memory_order_relaxed);  // the lock orders the rest
  if (!std::exchange(waiter.asleep_, false)) return;
  if (&waiter == leader_) {
    nudge_.set();
  } else {
    futex_wake(waiter.woken_);
  }
}

}  // namespace redat::ia
