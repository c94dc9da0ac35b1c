#pragma once

#include <atomic>
#include <chrono>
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

// A shard's lock: a futex mutex that is handed to a sleeper who keeps losing the race for it, and that admits
// memory registration while its holder is in a ForeignCall.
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
    std::uint32_t expected = kHeld;
    if (!state_.compare_exchange_strong(expected, 0, std::memory_order_release)) [[unlikely]] {
      unlock_contended();
    }
  }

  // Whether it is the last one that this thread has taken.
  bool is_held() const { return held_ == this; }
  // Straight after taking one.
  static Lock& held() { return *held_; }
  bool has_sleepers() const { return (state_.load(std::memory_order_relaxed) & kSleepers) != 0; }

  // For the standby thread, so that a caller can tell it from another caller.
  void lock_in_background() {
    lock();
    in_background_.store(true, std::memory_order_relaxed);
  }
  void unlock_in_background() {
    in_background_.store(false, std::memory_order_relaxed);
    unlock();
  }
  bool is_held_in_background() const { return in_background_.load(std::memory_order_relaxed); }

  // For the calls that touch nothing but LMRs. A ForeignCall among these unlocks altogether.
  void lock_for_registration();
  void unlock_after_registration();
  // Under the lock: whether any such call has unlocked and is yet to come back.
  bool has_unfinished_registrations() const { return unfinished_ != 0; }

  // Between these two, the holder admits registrations.
  void open();
  void close();

  // For a forked child, which has none of the threads that were inside or waiting.
  void reset_in_child() { state_.store(0, std::memory_order_relaxed); }

 private:
  friend class ForeignCall;
  static constexpr std::uint32_t kHeld = 1;
  static constexpr std::uint32_t kSleepers = 2;
  static constexpr std::uint32_t kOpen = 4;         // the holder admits registrations
  static constexpr std::uint32_t kEntered = 8;      // and one has come in
  static constexpr std::uint32_t kStarving = 16;    // a sleeper asks for a hand-over
  static constexpr std::uint32_t kHandedOver = 32;  // free, but only for a thread that has slept

  void lock_contended(bool for_registration);
  void unlock_contended();
  bool may_ask_for_hand_over();
  void sleep_on(std::uint32_t seen, std::uint32_t flags = kSleepers);

  static inline constinit thread_local Lock* held_ = nullptr;
  std::atomic<std::uint32_t> state_{0};
  std::atomic<bool> in_background_{false};
  std::atomic<std::chrono::steady_clock::time_point> next_hand_over_{};
  std::atomic<std::uint32_t> registrations_waiting_{0};
  bool registering_ = false;
  int unfinished_ = 0;
};

// Holds a lock for a scope, unless the thread holds it already.
class EnsureLocked {
 public:
  explicit EnsureLocked(Lock& lock) : lock_(lock.is_held() ? nullptr : &lock) {
    if (lock_ != nullptr) lock_->lock();
  }
  EnsureLocked(const EnsureLocked&) = delete;
  ~EnsureLocked() {
    if (lock_ != nullptr) lock_->unlock();
  }

 private:
  Lock* lock_;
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
