// Counting instructions slows a program a hundredfold or more, so a library's millisecond timers would fire
// at nearly every call, where in earnest they fire once in thousands. A program that counts includes this
// once.
#pragma once

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <atomic>

namespace redat::compare {

// Added to every timer that is set from then on.
inline std::atomic<time_t> timer_delay_seconds = 0;

}  // namespace redat::compare

extern "C" [[gnu::visibility("default"), gnu::used]] inline int timerfd_settime(int fd, int flags,
                                                                                const itimerspec* value,
                                                                                itimerspec* old) noexcept {
  itimerspec later = *value;
  if (later.it_value.tv_sec != 0 || later.it_value.tv_nsec != 0)
    later.it_value.tv_sec += redat::compare::timer_delay_seconds;
  return static_cast<int>(syscall(SYS_timerfd_settime, fd, flags, &later, old));
}
