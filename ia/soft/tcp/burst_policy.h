// Which posts of a burst wait for each other, so as to share a system call. It does no I/O and reads no
// clock.
//
// Held output leaves when callers next have nothing to do. If a program posts and then computes, it leaves
// only at the engine's tick. Each such delay is charged against the system calls that holding has saved, and
// if those do not cover it, holding stops for 50 ms.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace redat::ia::tcp {

class BurstPolicy {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // In place of on_post(), if the peer has sent a request since the last post. A reply is never held, and
  // need not wait for the clock.
  void on_reply() { burst_ = 0; }
  // Returns whether the post may be held.
  bool on_post(Time now) {
    burst_ = now - last_post_ < kGap ? burst_ + 1 : 0;
    on_sent(now);
    if (burst_ < kAlwaysPrompt || now < prompt_until_) return false;
    saved_ = std::min(saved_ + 1, kMostSaved);
    return true;
  }
  // The post made a system call or a long copy. That time must not count as a gap between posts.
  void on_sent(Time now) {
    if (now - std::exchange(last_post_, now) > kPrompt) saved_ = 0;
  }
  // Held output leaves now, pushed by a turn or a tick and not by a post.
  void on_released(Time now) {
    if (now - last_post_ < kLate) return;
    if (saved_ < kCostOfDelay) prompt_until_ = now + kPrompt;
    saved_ -= std::min(saved_, kCostOfDelay);
  }

 private:
  static constexpr auto kGap = std::chrono::microseconds(2);
  static constexpr auto kLate = std::chrono::microseconds(100);
  // Holding the second post saves nothing unless a third follows.
  static constexpr std::uint32_t kAlwaysPrompt = 2;
  static constexpr auto kPrompt = std::chrono::milliseconds(50);
  // In system calls.
  static constexpr std::uint32_t kCostOfDelay = 512, kMostSaved = 4096;

  Time last_post_;
  Time prompt_until_;
  std::uint32_t burst_ = 0;
  std::uint32_t saved_ = 0;
};

}  // namespace redat::ia::tcp
