#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "ia/progress/thread_record.h"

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
// Sleeps for the thread's timer slack, as a rule 50 microseconds. It is no cancellation point.
void nap();

// A shard's lock: a futex mutex that is handed to a sleeper who keeps losing the race for it, and that admits
// memory registration while its holder is in a ForeignCall.
//
// It is also a biased lock, because an atomic instruction waits for all earlier stores, and so would cost
// each message a cache miss. A thread that has polled under the lock many times in a row becomes its owner:
// the mutex stays held on its behalf, and it enters and leaves with plain stores. Any other thread that wants
// the lock clears `owner_`, calls membarrier(2) for the fence that the owner omits, waits for the owner to
// leave, and so inherits the mutex.
class Lock {
 public:
  // Once for the process, before its threads contend. Without membarrier(2), no lock gets an owner.
  static void allow_owners();

  // Enters the lock if this thread is its owner, and otherwise returns false. The store to `inside` and the
  // second load of `owner_` need only a compiler fence, since take_from_owner() calls membarrier between its
  // own store and load.
  [[gnu::always_inline]] bool enter(ThreadRecord* self = ThreadRecord::peek()) {
    if (owner_.load(std::memory_order_relaxed) != self) [[unlikely]] {
      return false;
    }
    self->inside.store(this, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (owner_.load(std::memory_order_acquire) == self) [[likely]] {
      return true;
    }
    leave(*self);
    return false;
  }
  static bool is_inside(const ThreadRecord& self) {
    return self.inside.load(std::memory_order_relaxed) != nullptr;
  }
  static void leave(ThreadRecord& owner) { owner.inside.store(nullptr, std::memory_order_release); }
  // False if the thread holds no lock as its owner, and must unlock instead.
  [[gnu::always_inline]] static bool leave() {
    ThreadRecord* const self = ThreadRecord::peek();
    if (self == nullptr || !is_inside(*self)) [[unlikely]] {
      return false;
    }
    leave(*self);
    return true;
  }
  // Unlocks, or makes the thread the owner.
  void unlock_or_own();
  // If the thread has entered as the owner, it goes on as an ordinary holder, which may sleep or open the
  // lock.
  static void stop_owning();

  bool try_lock() {
    std::uint32_t expected = 0;
    if (!state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) return false;
    held_ = this;
    return true;
  }
  // Throws if this thread holds it already, further up, around a ForeignCall.
  void lock() {
    if (!try_lock()) [[unlikely]] {
      lock_contended(Purpose::call);
    }
  }
  void unlock() {
    held_ = nullptr;
    std::uint32_t expected = kHeld;
    if (!state_.compare_exchange_strong(expected, 0, std::memory_order_release)) [[unlikely]] {
      unlock_contended();
    }
  }

  // For exit(), which may come while a holder is stopped for good, or from a signal handler inside a call.
  bool lock_at_exit(std::chrono::steady_clock::time_point deadline);

  // Whether this thread holds it. Only the lock that the thread took last is recognised.
  bool is_held() const {
    const ThreadRecord* const self = ThreadRecord::peek();
    return held_ == this || (self != nullptr && self->inside.load(std::memory_order_relaxed) == this);
  }
  bool has_sleepers() const { return (state_.load(std::memory_order_relaxed) & kSleepers) != 0; }

  // For the background thread. It marks the lock, so that a caller who must wait does not count that as
  // contention between callers.
  void lock_in_background() {
    if (!try_lock()) lock_contended(Purpose::background);
    in_background_.store(true, std::memory_order_relaxed);
  }
  void unlock_in_background() {
    in_background_.store(false, std::memory_order_relaxed);
    unlock();
  }
  // After try_lock() has failed: whether another caller has the lock, and not the background thread or this
  // thread as its owner.
  bool is_held_by_rival() const {
    return !in_background_.load(std::memory_order_relaxed) &&
           owner_.load(std::memory_order_relaxed) != ThreadRecord::peek();
  }

  // For the calls that touch nothing but LMRs. A ForeignCall among these unlocks altogether.
  void lock_for_registration();
  void unlock_after_registration();
  // Under the lock: whether any such call has unlocked and is yet to come back.
  bool has_unfinished_registrations() const { return unfinished_ != 0; }

  // Between these two, the holder admits registrations.
  void open();
  void close();

  // For a forked child, which has none of the threads that were inside or waiting.
  void reset_in_child() {
    owner_.store(nobody(), std::memory_order_relaxed);
    state_.store(0, std::memory_order_relaxed);
  }

 private:
  friend class ForeignCall;
  static constexpr std::uint32_t kHeld = 1;
  static constexpr std::uint32_t kSleepers = 2;
  static constexpr std::uint32_t kOpen = 4;         // the holder admits registrations
  static constexpr std::uint32_t kEntered = 8;      // and one has come in
  static constexpr std::uint32_t kStarving = 16;    // a sleeper asks for a hand-over
  static constexpr std::uint32_t kHandedOver = 32;  // free, but only for a thread that has slept

  enum class Purpose { call, registration, background };
  using Time = std::chrono::steady_clock::time_point;

  // The value of `owner_` when there is no owner. It cannot be null, which would match a thread that has no
  // record yet.
  static ThreadRecord* nobody() { return reinterpret_cast<ThreadRecord*>(alignof(ThreadRecord)); }

  bool take_from_owner(Purpose purpose, Time deadline = Time::max());
  bool lock_contended(Purpose purpose, Time deadline = Time::max());
  void unlock_contended();
  bool may_ask_for_hand_over();
  void sleep_on(std::uint32_t seen, std::uint32_t flags = kSleepers, bool briefly = false);

  static inline constinit thread_local Lock* held_ = nullptr;
  std::atomic<ThreadRecord*> owner_{nobody()};
  std::atomic<std::uint32_t> state_{0};
  // The owner has stopped owning while it was being revoked, so the revoker does not inherit the mutex.
  std::atomic<bool> kept_by_owner_{false};
  const ThreadRecord* last_poller_ = nullptr;  // these three are under the lock
  std::uint32_t streak_ = 0;
  Time unowned_until_{};
  std::atomic<bool> in_background_{false};
  std::atomic<Time> next_hand_over_{};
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
// and first waits for a lock of its own, under which other threads create LMRs. To avoid that deadlock, any
// thread may create and free LMRs on the locked adapter during this scope. So the caller must not rely on an
// LMR across it.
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
