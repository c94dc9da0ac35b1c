#pragma once

#include <atomic>

namespace redat::ia {

// Makes a thread that polls in vain offer its core, since what it waits for may need that core to run.
class Yield {
 public:
  static inline std::atomic<bool> enabled{true};

  static void on_work() { polls_left_ = interval_; }
  // With no lock held.
  static void on_empty_poll() {
    if (--polls_left_ == 0) [[unlikely]] {
      offer_core();
    }
  }

 private:
  static constexpr int kPollsAlone = 4096;
  static constexpr int kPollsInACrowd = 128;

  static void offer_core();

  static inline constinit thread_local int interval_ = kPollsAlone;
  static inline constinit thread_local int polls_left_ = kPollsAlone;
};

}  // namespace redat::ia
