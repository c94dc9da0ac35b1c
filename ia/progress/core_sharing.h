// Decides when a thread that polls in vain gives up its core, since what it waits for may need that core to
// run. It does no I/O and reads no clock.
//
// The choice depends on who shares the core. Another poller hands it back within microseconds, so then the
// thread yields at once. A thread that computes would keep it for a whole time slice, so then the thread
// naps: on waking, a sleeper preempts.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace redat::ia {

class CoreSharing {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;
  enum class Action { poll, yield, nap };

  // After each batch of empty polls. `had_work`: the thread has found some since the batch before.
  Action on_empty_polls(Time now, bool had_work) {
    const bool computes = now - checked_at_ > kLongestBatch;
    checked_at_ = now;
    if (had_work || computes) idle_since_ = now;
    if (now < yield_at_once_until_) return Action::yield;
    if (now - idle_since_ < kSpin) return Action::poll;
    return now < nap_until_ ? Action::nap : Action::yield;
  }

  void on_napped(Time now) { checked_at_ = idle_since_ = now; }

  // `count_sharers` estimates how many threads want the core, this one included. It may be slow.
  template <typename Count>
  void on_yielded(Time now, const Count& count_sharers) {
    const Duration away = now - checked_at_;
    if (away > kTimeSlice && now - counted_at_ > kLongestPeriod / 4) {
      sharers_ = std::max(count_sharers(), 2);
      counted_at_ = now;
    }
    // Many pollers also take long, but each far less than a time slice. Their naps would fill the core.
    if (away > kTimeSlice * sharers_ / 2) {
      // The neighbours compute, so nap for a period, which grows if this recurs. Periods end at
      // multiples of their length, so that all threads stop napping together: one that yielded among nappers
      // would be kept waiting too.
      period_ = checked_at_ - nap_until_ < kLongestPeriod / 2 ? std::min(4 * period_, kLongestPeriod)
                                                              : kLongestPeriod / 16;
      nap_until_ = now + period_ - now.time_since_epoch() % period_;
      yield_at_once_until_ = {};
    } else if (away > kHandOver) {
      yield_at_once_until_ = now + std::chrono::milliseconds(1);
    }
    on_napped(now);
  }

 private:
  static constexpr Duration kSpin = std::chrono::microseconds(20);
  static constexpr Duration kLongestBatch = std::chrono::microseconds(50);
  static constexpr Duration kHandOver = std::chrono::nanoseconds(1500);  // a yield to nobody is quicker
  static constexpr Duration kTimeSlice = std::chrono::microseconds(700);
  static constexpr Duration kLongestPeriod = std::chrono::milliseconds(64);

  Time checked_at_;
  Time idle_since_;
  Time yield_at_once_until_;
  Time nap_until_;
  Duration period_{};
  Time counted_at_;
  int sharers_ = 2;
};

}  // namespace redat::ia
