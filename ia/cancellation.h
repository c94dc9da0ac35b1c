// A thread can be cancelled only while it sleeps in a wait. Elsewhere pthread_cancel would strike at a system
// call in the middle of a step. Most entry points hold it off throughout. That is too dear for posting and
// polling, which hold it off around each system call instead.
#pragma once

#include <pthread.h>

namespace redat::ia {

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
