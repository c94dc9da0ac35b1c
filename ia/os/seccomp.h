// What /proc shows of the calling thread's seccomp filters. A filter may kill for the prctl that would tell.
#pragma once

#include <sys/types.h>

#include <array>
#include <mutex>

#include "ia/os/fd.h"

namespace redat::ia {

struct Filters {
  static constexpr int kUncounted = -1;  // some, and the kernel is older than 5.9

  int count = 0;
  // The thread has neither no_new_privs nor a way to CAP_SYS_ADMIN, so it must set the first to add a filter.
  bool needs_no_new_privs = false;
};

// None if /proc does not tell.
Filters thread_filters();

// Gives thread_filters().count. Once it is asked often, it keeps the last thread's file open, which more
// than halves the cost. Thread-safe.
class FilterCounter {
 public:
  int count();

 private:
  std::mutex mutex_;  // never waited for
  unsigned asked_ = 0;
  pid_t thread_ = 0;
  Fd status_;
  std::array<char, 4096> text_{};
};

}  // namespace redat::ia
