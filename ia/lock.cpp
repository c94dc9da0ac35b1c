#include "ia/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <ctime>
#include <utility>

#include "ia/error.h"

namespace redat::ia {

bool futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected, std::int64_t nanoseconds) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  const timespec timeout{nanoseconds / kSecond, nanoseconds % kSecond};
  return syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, &timeout) == 0 || errno != EINTR;
}

void futex_wake(std::atomic<std::uint32_t>& word, int threads) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, threads);
}

void Lock::lock_contended(bool for_registration) {
  for (const ForeignCall* call = ForeignCall::innermost_; call != nullptr; call = call->outer_) {
    if (call->lock_ != this || call->unlocked_ || for_registration) continue;
    fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE,
         "it came from inside the allocator during another call, where only LMRs can be used");
  }
  // Most holders are gone within a microsecond, which is far less than a sleep costs.
  for (int spin = 0; spin < 64; ++spin) {
    cpu_relax();
    if (state_.load(std::memory_order_relaxed) == 0 && try_lock()) return;
  }
  // Sequentially consistent against open(): either we see it open, or it sees us.
  if (for_registration) ++registrations_waiting_;
  for (bool slept = false;;) {
    std::uint32_t seen = state_.load();
    // An unlock wakes one sleeper, which then speaks for the rest.
    if (seen == 0 || (slept && (seen & kHandedOver) != 0)) {
      if (state_.compare_exchange_weak(seen, kHeld | kSleepers)) break;
    } else if (for_registration && (seen & (kOpen | kEntered)) == kOpen) {
      // A hand-over that this thread asked for might find nobody to take it.
      if (state_.compare_exchange_weak(seen, (seen & ~kStarving) | kSleepers | kEntered)) break;
    } else {
      sleep_on(seen, slept && may_ask_for_hand_over() ? kSleepers | kStarving : kSleepers);
      slept = true;
    }
  }
  if (for_registration) --registrations_waiting_;
  held_ = this;
}

// The lock lies idle until the sleeper runs, so a crowd must not make every unlock a hand-over.
bool Lock::may_ask_for_hand_over() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_hand_over_.load(std::memory_order_relaxed)) return false;
  next_hand_over_.store(now + std::chrono::microseconds(100), std::memory_order_relaxed);
  return true;
}

void Lock::unlock_contended() {
  std::uint32_t seen = state_.load();
  while (!state_.compare_exchange_weak(seen, (seen & kStarving) != 0 ? kHandedOver | kSleepers : 0)) continue;
  futex_wake(state_);
}

void Lock::sleep_on(std::uint32_t seen, std::uint32_t flags) {
  if (state_.compare_exchange_strong(seen, seen | flags))
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, seen | flags, nullptr);
}

void Lock::lock_for_registration() {
  if (!try_lock()) lock_contended(true);
  registering_ = true;
}

void Lock::unlock_after_registration() {
  registering_ = false;
  if ((state_.load(std::memory_order_relaxed) & kEntered) == 0) return unlock();
  held_ = nullptr;
  state_.fetch_and(~kEntered);
  futex_wake(state_, INT_MAX);
}

void Lock::open() {
  held_ = nullptr;
  state_.fetch_or(kOpen);
  if (registrations_waiting_ != 0) futex_wake(state_, INT_MAX);
}

void Lock::close() {
  for (;;) {
    std::uint32_t seen = state_.load();
    if ((seen & kEntered) != 0) {
      sleep_on(seen);
    } else if (state_.compare_exchange_weak(seen, seen & ~kOpen)) {
      break;
    }
  }
  held_ = this;
}

// A registration cannot just open the lock in its turn. The holder would have to wait for it, and may itself
// hold what the allocator is waiting for.
ForeignCall::ForeignCall()
    : outer_(std::exchange(innermost_, this)),
      lock_(Lock::held_),
      unlocked_(lock_ != nullptr && lock_->registering_) {
  if (unlocked_) {
    ++lock_->unfinished_;
    lock_->unlock_after_registration();
  } else if (lock_ != nullptr) {
    lock_->open();
  }
}

ForeignCall::~ForeignCall() {
  const int error = errno;
  innermost_ = outer_;
  if (unlocked_) {
    lock_->lock_for_registration();
    --lock_->unfinished_;
  } else if (lock_ != nullptr) {
    lock_->close();
  }
  errno = error;
}

}  // namespace redat::ia
