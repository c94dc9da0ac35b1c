#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

namespace redat::ia {

// Makes a thread that polls in vain offer its core, since what it waits for may need that core to run.
class Yield {
 public:
  using Duration = std::chrono::steady_clock::duration;

  // Few, since a poll may be a system call, and these must fit into a time slice many times over.
  static constexpr int kMostPolls = 128;
  static constexpr int kFewestPolls = 16;

  static inline std::atomic<bool> enabled{true};

  static void on_work() { polls_left_ = polls_; }
  // With no lock held.
  static void on_empty_poll() {
    if (--polls_left_ == 0) [[unlikely]] {
      offer_core();
    }
  }

  // The number of polls before the next offer. The thread had its core for `held`, and was then `away`.
  // Threads that soon hand the core back are waiting too, so each keeps it for about a round trip. One that
  // computes would keep it for a whole time slice.
  static int polls_after(int polls, Duration held, Duration away) {
    if (away < kTaken || away > kSoonBack) return kMostPolls;
    return std::clamp(held > 2 * kRoundTrip ? polls / 2
                      : held < kRoundTrip   ? polls * 2
                                            : polls,
                      kFewestPolls, kMostPolls);
  }

 private:
  // With no other thread to run, an offer takes a fraction of this.
  static constexpr Duration kTaken = std::chrono::microseconds(2);
  static constexpr Duration kSoonBack = std::chrono::microseconds(500);
  static constexpr Duration kRoundTrip = std::chrono::microseconds(10);

  static void offer_core();

  static inline constinit thread_local int polls_ = kMostPolls;
  static inline constinit thread_local int polls_left_ = kMostPolls;
};

}  // namespace redat::ia
