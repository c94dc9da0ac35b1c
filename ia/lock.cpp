#include "ia/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

namespace redat::ia {
namespace {
constexpr std::int64_t kSecond = 1'000'000'000;
constexpr std::int64_t kLongestLockSleep = kSecond / 1000;
}  // namespace

bool futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected, std::int64_t nanoseconds) {
  const timespec timeout{nanoseconds / kSecond, nanoseconds % kSecond};
  return syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, &timeout) == 0 || errno != EINTR;
}

void futex_wake(std::atomic<std::uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

void Lock::lock_contended() {
  // Most holders are gone within a microsecond, which is far less than a sleep costs.
  for (int spin = 0; spin < 64; ++spin) {
    cpu_relax();
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
  }
  waiting_.fetch_add(1, std::memory_order_relaxed);
  for (wake_wanted_.store(1); !try_lock(); wake_wanted_.store(1))
    futex_wait(wake_wanted_, 1, kLongestLockSleep);
  waiting_.fetch_sub(1, std::memory_order_relaxed);
}

// The thread that this wakes asks again, on behalf of any other sleepers.
void Lock::wake_one() {
  wake_wanted_.store(0);
  if (waiting_.load() != 0) futex_wake(wake_wanted_);
}

}  // namespace redat::ia
