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
void futex_wake(std::atomic<std::uint32_t>& word, int threads = 1);

// An adapter's lock: a futex mutex that can admit memory registration while its holder is in a ForeignCall.
class Lock {
 public:
  bool try_lock() {
    std::uint32_t expected = 0;
    if (!state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) return false;
    held_ = this;
    return true;
  }
  // Throws if this thread holds it already, further up, around a ForeignCall.
  void lock() {
    if (!try_lock()) [[unlikely]] {
      lock_contended(false);
    }
  }
  void unlock() {
    held_ = nullptr;
    if ((state_.exchange(0, std::memory_order_release) & kSleepers) != 0) [[unlikely]] {
      futex_wake(state_);
    }
  }

  // For the calls that touch nothing but LMRs. A ForeignCall among these unlocks altogether.
  void lock_for_registration();
  void unlock_after_registration();
  // Under the lock: whether any such call has unlocked and is yet to come back.
  bool has_unfinished_registrations() const { return unfinished_ != 0; }

  // For a thread that has just unlocked and has nothing better to do than poll again.
  void give_way() {
    if (waiting_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      sched_yield();
    }
  }

  // For a forked child, which has none of the threads that were waiting.
  void forget_waiters() { waiting_.store(0, std::memory_order_relaxed); }

 private:
  friend class ForeignCall;
  static constexpr std::uint32_t kHeld = 1;
  static constexpr std::uint32_t kSleepers = 2;
  static constexpr std::uint32_t kOpen = 4;     // the holder is in a ForeignCall
  static constexpr std::uint32_t kEntered = 8;  // and a registration has come in meanwhile

  void lock_contended(bool for_registration);
  void sleep_on(std::uint32_t seen);
  void open();
  void close();

  static inline constinit thread_local Lock* held_ = nullptr;
  std::atomic<std::uint32_t> state_{0};
  std::atomic<std::uint32_t> waiting_{0};
  std::atomic<std::uint32_t> registrations_waiting_{0};
  bool registering_ = false;
  int unfinished_ = 0;
};

// Marks a call into another library, which may use the process's allocator. An MPI's allocator frees LMRs,
// and first waits for a lock under which other threads create them. So for this scope, any thread may create
// and free LMRs on the adapter that this one has locked, and the caller must not depend on one.
class ForeignCall {
 public:
  ForeignCall();
  ForeignCall(const ForeignCall&) = delete;
  ~ForeignCall();  // leaves errno alone

  // Whether the calling thread is inside one.
  static bool active() { return innermost_ != nullptr; }

 private:
  friend class Lock;
  static inline constinit thread_local const ForeignCall* innermost_ = nullptr;
  const ForeignCall* outer_;
  Lock* lock_;
  bool unlocked_;
};

template <typename Function, typename... Arguments>
auto foreign(Function function, Arguments... arguments) {
  const ForeignCall scope;
  return function(arguments...);
}

}  // namespace redat::ia
