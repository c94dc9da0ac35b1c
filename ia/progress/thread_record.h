#pragma once

#include <array>
#include <atomic>

#include "ia/progress/core_sharing.h"

namespace redat::ia {

class Lock;

// What the library keeps for one of the application's threads. It is on the heap for two reasons: a thread
// that revokes a lock may read it after its thread has exited, and all the libraries that a process loads
// late share only about 1,600 bytes of thread-local storage. A record is never freed, since every hook at a
// thread's exit needs malloc. The next thread whose storage has the same address takes it over.
struct alignas(64) ThreadRecord {
  // Null until the thread has called get().
  static ThreadRecord* peek() { return own_; }
  // Null if there is no memory for it.
  static ThreadRecord* get() noexcept { return own_ != nullptr ? own_ : adopt(); }

  std::atomic<Lock*> inside{nullptr};  // the lock that the thread holds as its owner
  CoreSharing core_sharing;
  std::array<char, 512> reason{};  // of its last failed call

 private:
  static ThreadRecord* adopt() noexcept;

  static inline constinit thread_local ThreadRecord* own_ = nullptr;
  const void* thread_ = nullptr;
  ThreadRecord* next_ = nullptr;
};

}  // namespace redat::ia
