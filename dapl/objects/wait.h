#pragma once

#include <dat2/udat.h>

#include "ia/progress/engine.h"

namespace redat::dapl {

// A thread that waits on an EVD or a CNO. The object may be destroyed under it.
struct Wait : ia::Waiter {
  enum class End { satisfied, unwaitable, moved, destroyed };
  End end = End::satisfied;
  DAT_COUNT threshold = 1;
};

inline ia::Clock::time_point deadline_after(DAT_TIMEOUT timeout) {
  if (timeout == DAT_TIMEOUT_INFINITE) return ia::Clock::time_point::max();
  return ia::Clock::now() + std::chrono::microseconds(timeout);
}

inline DAT_TIMEOUT timeout_until(ia::Clock::time_point deadline) {
  if (deadline == ia::Clock::time_point::max()) return DAT_TIMEOUT_INFINITE;
  const auto left = std::chrono::ceil<std::chrono::microseconds>(deadline - ia::Clock::now());
  return static_cast<DAT_TIMEOUT>(std::max(left, left.zero()).count());
}

}  // namespace redat::dapl
