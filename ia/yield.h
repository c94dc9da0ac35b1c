#pragma once

#include <atomic>

namespace redat::ia {

// Makes a thread that polls in vain offer its core, since what it waits for may need that core to run.
class Yield {
 public:
  static inline std::atomic<bool> enabled{true};

  static void on_work() { polls_left_ = kPolls; }
  // With no lock held.
  static void on_empty_poll() {
    if (--polls_left_ == 0) [[unlikely]] {
      offer_core();
    }
  }

 private:
  // Few, since a poll may be a system call, and these must fit into a time slice many times over.
  static constexpr int kPolls = 128;

  static void offer_core();

  static inline constinit thread_local int polls_left_ = kPolls;
};

}  // namespace redat::ia
