#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace redat::dapl {

// How a call waits for a peer's copy to end, which no deadline may cut short. Each attempt looks up its
// handle and takes the lock anew, so that other threads and connections go on meanwhile.
void retry_until(const auto& attempt) {
  constexpr std::chrono::microseconds kFirstPause{20}, kLongestPause{2000};
  for (auto pause = kFirstPause; !attempt(); pause = std::min(2 * pause, kLongestPause))
    std::this_thread::sleep_for(pause);
}

}  // namespace redat::dapl
