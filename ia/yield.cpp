#include "ia/yield.h"

#include <sched.h>

#include <chrono>

namespace redat::ia {

void Yield::offer_core() {
  using Clock = std::chrono::steady_clock;
  // With no other thread to run, the call takes a fraction of this.
  constexpr auto kTaken = std::chrono::microseconds(2);
  constexpr auto kPauseWhenAlone = std::chrono::microseconds(100);
  static constinit thread_local Clock::time_point next_offer;

  polls_left_ = kPolls;
  const auto start = Clock::now();
  if (start < next_offer || !enabled.load(std::memory_order_relaxed)) return;
  sched_yield();
  if (Clock::now() - start < kTaken) next_offer = start + kPauseWhenAlone;
}

}  // namespace redat::ia
