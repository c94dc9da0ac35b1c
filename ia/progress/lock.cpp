#include "ia/progress/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <ctime>
#include <memory>
#include <utility>

#include "ia/os/error.h"
#include "ia/os/sandbox.h"
#include "ia/os/timespec.h"

namespace redat::ia {
namespace {

// The kernel's values, from Linux 4.14, which old headers lack.
constexpr int kFenceOwnThreads = 1 << 3, kRegisterForFences = 1 << 4;  // MEMBARRIER_CMD_*PRIVATE_EXPEDITED

constexpr std::uint32_t kStreakToOwn = 256;
// How long a lock has no owner after a caller has revoked one. Threads that alternate would otherwise pay for
// a membarrier at each change.
constexpr auto kPauseAfterRival = std::chrono::milliseconds(10);

// Never destroyed, and null while no lock may have an owner.
constinit std::atomic<const OptionalCalls*> fence_calls = nullptr;

// Makes every other thread's earlier stores visible to this one, and this one's to their later loads.
void fence_other_threads() {
  const OptionalCalls* const calls = fence_calls.load(std::memory_order_acquire);
  if (calls != nullptr && calls->allowed() && syscall(SYS_membarrier, kFenceOwnThreads, 0, 0) == 0) return;
  // A seccomp filter has been installed since allow_owners(). Allow no more owners, and wait 20 ms in place
  // of the fence: by then the scheduler's tick has interrupted every running thread. This happens at most
  // once for each lock.
  fence_calls = nullptr;
  for (const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
       std::chrono::steady_clock::now() < end;)
    nap();
}

}  // namespace

bool futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected, std::int64_t nanoseconds) {
  const timespec timeout = to_timespec(std::chrono::nanoseconds(nanoseconds));
  return syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, &timeout) == 0 || errno != EINTR;
}

void futex_wake(std::atomic<std::uint32_t>& word, int threads) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, threads);
}

void nap() {
  std::atomic<std::uint32_t> unused{0};
  futex_wait(unused, 0, 1000);
}

void Lock::allow_owners() {
  static constinit std::atomic<bool> tried = false;
  if (tried.exchange(true)) return;
  auto calls = std::make_unique<OptionalCalls>("REDAT_MEMBARRIER");
  if (calls->allowed() && syscall(SYS_membarrier, kRegisterForFences, 0, 0) == 0)
    fence_calls = calls.release();
}

void Lock::unlock_or_own() {
  ThreadRecord* const self = ThreadRecord::get();
  streak_ = std::exchange(last_poller_, self) == self ? streak_ + 1 : 0;
  if (streak_ < kStreakToOwn || self == nullptr || fence_calls.load(std::memory_order_relaxed) == nullptr ||
      kept_by_owner_)
    return unlock();
  if (unowned_until_ != Time() && std::chrono::steady_clock::now() < unowned_until_) {
    streak_ = 0;
    return unlock();
  }
  unowned_until_ = {};
  held_ = nullptr;
  // Sequentially consistent against sleep_on(): either a sleeper sees the owner, or we see the sleeper.
  owner_ = self;
  ThreadRecord* expected = self;
  if ((state_ & kSleepers) != 0 && owner_.compare_exchange_strong(expected, nobody())) unlock();
}

void Lock::stop_owning() {
  ThreadRecord* const self = ThreadRecord::peek();
  Lock* const lock = self != nullptr ? self->inside.load(std::memory_order_relaxed) : nullptr;
  if (lock == nullptr) return;
  if (lock->owner_.exchange(nobody()) != self) lock->kept_by_owner_ = true;
  self->inside.store(nullptr, std::memory_order_release);
  held_ = lock;
}

// Revokes the ownership, and waits for the owner to leave. Of several revokers, only the one whose exchange
// gets the owner goes on. Returns whether this thread now holds the lock.
bool Lock::take_from_owner(Purpose purpose, Time deadline) {
  ThreadRecord* const owner = owner_.load() != nobody() ? owner_.exchange(nobody()) : nobody();
  if (owner == nobody()) return false;
  if (owner != ThreadRecord::peek()) {
    fence_other_threads();
    for (int spin = 0; owner->inside.load(std::memory_order_acquire) == this; ++spin) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      spin < 64 ? cpu_relax() : nap();
    }
    if (kept_by_owner_.exchange(false)) return false;
    streak_ = 0;
    if (purpose != Purpose::background) unowned_until_ = std::chrono::steady_clock::now() + kPauseAfterRival;
  }
  held_ = this;
  return true;
}

bool Lock::lock_at_exit(Time deadline) {
  return !is_held() && !ForeignCall::active() && (try_lock() || lock_contended(Purpose::call, deadline));
}

bool Lock::lock_contended(Purpose purpose, Time deadline) {
  const bool for_registration = purpose == Purpose::registration;
  for (const ForeignCall* call = ForeignCall::innermost_; call != nullptr; call = call->outer_) {
    if (call->lock_ != this || call->unlocked_ || for_registration) continue;
    fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE,
         "it came from inside the allocator during another call, where only LMRs can be used");
  }
  // Most holders are gone within a microsecond, which is far less than a sleep costs.
  for (int spin = 0; spin < 64; ++spin) {
    if (take_from_owner(purpose, deadline)) return true;
    cpu_relax();
    if (state_.load(std::memory_order_relaxed) == 0 && try_lock()) return true;
  }
  // Sequentially consistent against open(): either we see it open, or it sees us.
  if (for_registration) ++registrations_waiting_;
  // An unlock wakes only one sleeper, so that one sets kSleepers again for the rest. A thread that stops
  // waiting clears kStarving, since there might be nobody left to take a hand-over.
  for (bool slept = false;;) {
    std::uint32_t seen = state_.load();
    if (take_from_owner(purpose, deadline)) {
      while (!state_.compare_exchange_weak(seen, (seen & ~kStarving) | kSleepers)) continue;
      break;
    }
    if (seen == 0 || (slept && (seen & kHandedOver) != 0)) {
      if (state_.compare_exchange_weak(seen, kHeld | kSleepers)) break;
    } else if (for_registration && (seen & (kOpen | kEntered)) == kOpen) {
      if (state_.compare_exchange_weak(seen, (seen & ~kStarving) | kSleepers | kEntered)) break;
    } else if (deadline != Time::max() && std::chrono::steady_clock::now() > deadline) {
      if (state_.compare_exchange_weak(seen, (seen & ~kStarving) | kSleepers)) return false;
    } else {
      sleep_on(seen, slept && may_ask_for_hand_over() ? kSleepers | kStarving : kSleepers,
               deadline != Time::max());
      slept = true;
    }
  }
  if (for_registration) --registrations_waiting_;
  held_ = this;
  return true;
}

// Allows one request for a hand-over in 100 microseconds. A lock that is handed over lies idle until the
// sleeper runs, so a crowd must not make every unlock one.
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

void Lock::sleep_on(std::uint32_t seen, std::uint32_t flags, bool briefly) {
  constexpr timespec kBrief{0, 10'000'000};
  if (state_.compare_exchange_strong(seen, seen | flags) && owner_ == nobody())
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, seen | flags, briefly ? &kBrief : nullptr);
}

void Lock::lock_for_registration() {
  if (!try_lock()) lock_contended(Purpose::registration);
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

// An ordinary holder opens the lock to registrations. A registration unlocks altogether instead: it may have
// entered an open lock, whose holder would have to wait for it while holding what the allocator needs.
ForeignCall::ForeignCall() : outer_(std::exchange(innermost_, this)) {
  if (Lock::held_ == nullptr) Lock::stop_owning();
  lock_ = Lock::held_;
  unlocked_ = lock_ != nullptr && lock_->registering_;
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
