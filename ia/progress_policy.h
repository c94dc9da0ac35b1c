// Who makes an engine's progress. It does no I/O and reads no clock; docs/architecture.md has the reasons.
//
// In interrupt mode the sources are armed, and the standby thread serves what callers do not. In polling mode
// they are disarmed, and that thread only checks at each tick that callers still take turns.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <utility>

namespace redat::ia {

class ProgressPolicy {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;
  enum class Tick {
    skip,       // without taking the lock
    flush,      // send what was deferred
    take_over,  // callers have stopped polling
  };

  static constexpr Duration kTick = std::chrono::milliseconds(1);

  // For a transport whose device places data by itself, so that polling mode stalls no program that spins on
  // memory.
  void assume_device() { device_ = true; }

  bool polling() const { return polling_.load(std::memory_order_relaxed); }
  void start_polling(Time now) {
    polling_.store(true, std::memory_order_relaxed);
    polling_since_ = now;
    quiet_ticks_.store(0, std::memory_order_relaxed);
  }
  void stop_polling() {
    polling_.store(false, std::memory_order_relaxed);
    ticks_.fetch_add(1, std::memory_order_relaxed);
  }

  std::uint64_t turns() const { return turns_.load(std::memory_order_relaxed); }
  // Returns the turn's number.
  std::uint64_t on_caller_turn() {
    const std::uint64_t turn = turns() + 1;
    turns_.store(turn, std::memory_order_relaxed);
    return turn;
  }
  void on_caller_found_work() { ++finds_; }
  bool callers_keep_up() const { return finds_ >= finds_needed_; }

  // Returns how many connects and accepts have come before this one in quick succession.
  std::uint32_t on_handshake(Time now) {
    return handshakes_ = now - std::exchange(last_handshake_, now) < kTick ? handshakes_ + 1 : 0;
  }
  bool in_handshake_storm() const { return handshakes_ >= finds_needed_; }

  // A descriptor fired. Returns whether callers have been polling busily since the last time.
  bool on_interrupt() {
    const std::uint32_t needed = device_ ? kBusyTurns : kBusyTurns << 2 * stalls_;
    return turns() - std::exchange(turns_at_interrupt_, turns()) >= needed;
  }
  void on_standby_found_work() { finds_ = 0; }

  // A turn moves a bounded amount, so callers that compute between their turns would throttle a transfer.
  // At the start of a turn with a backlog, this returns whether to leave that to the standby thread.
  bool on_backlog_resumed(Time now) {
    const bool late = turns() == backlog_turn_ + 1 && now - backlog_left_at_ > kLongestAbsence;
    late_turns_ = late ? late_turns_ + 1 : 0;
    return late_turns_ >= kMostLateTurns;
  }
  void on_backlog_left(Time now) {
    backlog_turn_ = turns();
    backlog_left_at_ = now;
  }

  // A turn in polling mode has ended. Returns whether its caller is to do a tick's work, and put the standby
  // thread's next off until two ticks from now.
  bool on_timed_turn(Time now) {
    const bool steady = now - timed_at_.load(std::memory_order_relaxed) < kTick;
    timed_at_.store(now, std::memory_order_relaxed);
    timed_turn_.store(turns(), std::memory_order_release);  // publishes the time
    if (!steady || now - callers_tick_at_ < kTick) return false;
    callers_tick_at_ = now;
    ticks_.fetch_add(1, std::memory_order_relaxed);
    return true;
  }

  // On the standby thread, without the lock, so as not to disturb a busy caller.
  Tick on_tick(Time now, bool has_deferred) {
    ticks_.fetch_add(1, std::memory_order_relaxed);
    const bool last_turn_is_old = timed_turn_.load(std::memory_order_acquire) == turns() &&
                                  now - timed_at_.load(std::memory_order_relaxed) >= kTick;
    polled_ = std::exchange(turns_at_tick_, turns()) != turns() && !last_turn_is_old;
    const bool quiet = polled_ && polling() && !has_deferred;
    quiet_ticks_.store(quiet ? quiet_ticks_.load(std::memory_order_relaxed) + 1 : 0,
                       std::memory_order_relaxed);
    // A caller that was preempted for this tick may hold the lock. The next tick will do as well.
    if (quiet || (polled_ && ++skipped_ticks_ % 2 != 0)) return Tick::skip;
    return polling() && !polled_ ? Tick::take_over : Tick::flush;
  }
  bool needs_ticks() const { return polling() || polled_; }
  // A sleeping waiter hears of its event a tick or two after the pollers stop, so then ticks stay short.
  Duration tick_length(bool has_sleepers) const {
    const std::uint32_t quiet = quiet_ticks_.load(std::memory_order_relaxed);
    return kTick * (device_ && !has_sleepers ? std::clamp(quiet, 1U, kLongestTicks) : 1U);
  }
  // Changes about once a millisecond in polling mode, and when that ends.
  std::uint32_t ticks() const { return ticks_.load(std::memory_order_relaxed); }

  // A short spell of polling that ends with work waiting has stalled an application that spins on memory,
  // so the next must be earned with more.
  void on_taken_over(Time now, bool work_was_waiting) {
    if (now - polling_since_ > kSteady) {
      stalls_ = 0;
    } else if (work_was_waiting) {
      stalls_ = std::min(stalls_ + 1, kMostStalls);
    }
    finds_needed_ = kLeastFinds << stalls_;
    finds_ = 0;
    turns_at_interrupt_ = turns();
  }

  // How long a waiter polls before it sleeps. Each spin that fails halves the next, so that ranks which share
  // a core soon stop wasting it. Every sixteenth has the full length again, to notice when it pays once more.
  Duration spin_length() const { return kLongestSpin / (1U << std::min(failed_spins_ % 16, 5U)); }
  void on_spin(bool succeeded) { failed_spins_ = succeeded ? 0 : failed_spins_ + 1; }

 private:
  static constexpr std::uint32_t kLeastFinds = 8;
  static constexpr std::uint32_t kMostStalls = 7;
  // A caller that waits on a descriptor of its own makes far fewer turns than this for each event.
  static constexpr std::uint32_t kBusyTurns = 16;
  static constexpr std::uint32_t kLongestTicks = 8;
  // In a row, since a caller that was merely preempted is late once.
  static constexpr std::uint32_t kMostLateTurns = 3;
  static constexpr Duration kLongestAbsence = std::chrono::microseconds(50);  // about a full turn's length
  static constexpr Duration kSteady = std::chrono::milliseconds(8);
  static constexpr Duration kLongestSpin = std::chrono::microseconds(64);

  // Read without the lock.
  std::atomic<std::uint64_t> turns_{0};
  std::atomic<std::uint64_t> timed_turn_{0};  // the latest, and when it ended
  std::atomic<Time> timed_at_{};
  std::atomic<bool> polling_{false};
  std::atomic<std::uint32_t> ticks_{0};
  std::atomic<std::uint32_t> quiet_ticks_{0};  // in a row

  // The standby thread's own.
  std::uint64_t turns_at_tick_ = 0;
  std::uint32_t skipped_ticks_ = 0;
  bool polled_ = false;  // between the last two ticks

  std::uint32_t finds_ = 0;  // by callers, since the standby thread last had to step in
  std::uint32_t finds_needed_ = kLeastFinds;
  std::uint32_t stalls_ = 0;
  std::uint64_t turns_at_interrupt_ = 0;
  std::uint32_t handshakes_ = 0;
  std::uint32_t failed_spins_ = 0;
  std::uint32_t late_turns_ = 0;
  std::uint64_t backlog_turn_ = 0;  // the last that left one
  Time backlog_left_at_;
  Time polling_since_;
  Time callers_tick_at_;
  Time last_handshake_;
  bool device_ = false;
};

}  // namespace redat::ia
