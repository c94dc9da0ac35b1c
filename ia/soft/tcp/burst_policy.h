// Which posts of a burst wait for each other, so as to share a system call. It does no I/O and reads no
// clock.
//
// Output that is held leaves when callers next have nothing to do. A program that posts and then computes
// would see it leave only at the engine's tick. Such a delay must be paid for by the system calls that
// holding has saved. If it is not, holding stops for a number of posts, which grows each time.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace redat::ia::tcp {

class BurstPolicy {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // Returns whether the post may be held. `answered`: the peer has sent a request since the last post.
  bool on_post(Time now, bool answered) {
    burst_ = !answered && now - last_post_ < kGap ? burst_ + 1 : 0;
    last_post_ = now;
    if (burst_ < kAlwaysPrompt) return false;
    if (prompt_left_ > 0) {
      --prompt_left_;
      return false;
    }
    if (saved_ < kMostSaved) {
      ++saved_;
    } else {
      penalty_ = kLeastPenalty;
    }
    return true;
  }
  // The post made a system call, whose time is no gap.
  void on_sent(Time now) { last_post_ = now; }
  // What was held leaves now, though no post pushed it out.
  void on_released(Time now) {
    if (now - last_post_ < kLate) return;
    if (saved_ < kCostOfDelay) prompt_left_ = penalty_ = std::min(4 * penalty_, kMostPenalty);
    saved_ -= std::min(saved_, kCostOfDelay);
  }

 private:
  static constexpr auto kGap = std::chrono::microseconds(2);
  static constexpr auto kLate = std::chrono::microseconds(100);
  // Holding the second post saves nothing unless a third follows.
  static constexpr std::uint32_t kAlwaysPrompt = 2;
  static constexpr std::uint32_t kLeastPenalty = 64, kMostPenalty = 16384;
  // In system calls.
  static constexpr std::uint32_t kCostOfDelay = 512, kMostSaved = 4096;

  Time last_post_;
  std::uint32_t burst_ = 0;
  std::uint32_t saved_ = 0;
  std::uint32_t prompt_left_ = kLeastPenalty;
  std::uint32_t penalty_ = kLeastPenalty;
};

}  // namespace redat::ia::tcp
