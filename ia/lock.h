#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>

namespace redat::ia {

inline void cpu_relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Sleeps while `word` holds `expected`, for at most `nanoseconds`. False if a signal handler ran.
bool futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected, std::int64_t nanoseconds);
void futex_wake(std::atomic<std::uint32_t>& word);

// An adapter's lock. It differs from std::mutex in being inline, and in letting a thread that polls in a loop
// see that another is waiting, which it would otherwise starve.
class Lock {
 public:
  bool try_lock() {
    std::uint32_t expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }
  void lock() {
    if (!try_lock()) [[unlikely]] {
      lock_contended();
    }
  }
  void unlock() {
    // No fence, which would wait for the holder's stores to other cores. The load may therefore miss a thread
    // that is just going to sleep, so sleeps are short.
    state_.store(kFree, std::memory_order_release);
    if (wake_wanted_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      wake_one();
    }
  }

  // For a thread that has just unlocked and has nothing better to do than poll again.
  void give_way() {
    if (waiting_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      sched_yield();
    }
  }

  // For a forked child, which has none of the threads that were waiting.
  void forget_waiters() { waiting_.store(0, std::memory_order_relaxed); }

 private:
  static constexpr std::uint32_t kFree = 0, kHeld = 1;

  void lock_contended();
  void wake_one();

  std::atomic<std::uint32_t> state_{kFree};
  std::atomic<std::uint32_t> waiting_{0};
  std::atomic<std::uint32_t> wake_wanted_{0};  // sleepers wait on this
};

}  // namespace redat::ia
