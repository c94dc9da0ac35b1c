// A thread can be cancelled only while it sleeps in a wait. Elsewhere pthread_cancel would strike at a system
// call in the middle of a step. Most entry points hold it off throughout. That is too dear for posting and
// polling, which hold it off around each system call instead.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <cstdint>

namespace redat::ia {

// Whether the calling thread's cancellation type may be asynchronous. POSIX can tell only by setting it, at a
// quarter of the cost of a post, so this reads the C library's own flag. Without one it always says yes.
class CancelType {
 public:
  static bool may_be_asynchronous() {
    const auto* const word = thread_pointer() + flag_.offset;
    return (*reinterpret_cast<const volatile std::uint32_t*>(word) & flag_.mask) != 0;
  }

 private:
  static const char* thread_pointer() {
#if defined(__powerpc64__)
    const char* pointer = nullptr;
    asm("mr %0, 13" : "=r"(pointer));  // gcc 12 lacks the built-in there
    return pointer;
#else
    return static_cast<const char*>(__builtin_thread_pointer());
#endif
  }

  struct Flag {
    std::ptrdiff_t offset;  // from the thread pointer
    std::uint32_t mask;
  };
  static Flag find_flag() noexcept;
  [[gnu::visibility("hidden")]] static const Flag flag_;
};

class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  Uncancellable(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(previous_, nullptr); }

 private:
  int previous_ = 0;
};

// Leaves errno as the call set it.
template <typename Function, typename... Arguments>
[[gnu::noinline]] auto uncancelled(Function function, Arguments... arguments) {
  const Uncancellable held;
  return function(arguments...);
}

}  // namespace redat::ia
