#include "ia/yield.h"

#include <sched.h>

#include <chrono>

namespace redat::ia {

void Yield::offer_core() {
  // With no other thread to run, the call takes a fraction of this.
  constexpr auto kTaken = std::chrono::microseconds(3);
  const auto start = std::chrono::steady_clock::now();
  if (enabled.load(std::memory_order_relaxed)) sched_yield();
  polls_left_ = interval_ = std::chrono::steady_clock::now() - start > kTaken ? kPollsInACrowd : kPollsAlone;
}

}  // namespace redat::ia
