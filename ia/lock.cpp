#include "ia/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

namespace redat::ia {
namespace {
constexpr std::int64_t kSecond = 1'000'000'000;
}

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
  while (state_.exchange(kHeldWithSleepers, std::memory_order_acquire) != kFree) {
    futex_wait(state_, kHeldWithSleepers, 3600 * kSecond);
  }
  waiting_.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace redat::ia
