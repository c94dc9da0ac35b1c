#include "ia/yield.h"

#include <sched.h>

#include <utility>

#include "ia/reactor.h"

namespace redat::ia {

void Yield::offer_core() {
  constexpr auto kPauseWhenAlone = std::chrono::microseconds(100);
  static constinit thread_local Clock::time_point next_offer, returned;

  if (const auto start = Clock::now(); start >= next_offer && enabled.load(std::memory_order_relaxed)) {
    sched_yield();
    const Duration held = start - std::exchange(returned, Clock::now()), away = returned - start;
    if (away < kTaken) next_offer = start + kPauseWhenAlone;
    polls_ = polls_after(polls_, held, away);
  }
  polls_left_ = polls_;
}

}  // namespace redat::ia
