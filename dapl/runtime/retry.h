#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace redat::dapl {

// Repeats `attempt` until it returns true, for a call that must wait for a peer's copy or a device. It has no
// deadline, because memory may be given back only when the copy is known to be over. Each attempt looks up
// its handle and locks anew, so that other threads and connections go on meanwhile.
void retry_until(const auto& attempt) {
  constexpr std::chrono::microseconds kFirstPause{20}, kLongestPause{2000};
  for (auto pause = kFirstPause; !attempt(); pause = std::min(2 * pause, kLongestPause))
    std::this_thread::sleep_for(pause);
}

}  // namespace redat::dapl
