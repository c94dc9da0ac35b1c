// Decides whether callers or the background thread make an engine's progress. It does no I/O and reads no
// clock; docs/progress.md has the diagram.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <utility>

namespace redat::ia {

class Progress {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;

  enum class State : std::uint8_t {
    armed,   // each source's descriptor fires for its work, and the background thread serves it
    polled,  // callers look for the work, and that thread only checks at each tick that they still do
    barred,  // as armed, whatever callers do, because polling has stalled a program that waits without calls
  };

  // After so many turns since the sources were armed, callers count as polling.
  static constexpr std::uint64_t kTurnsToPoll = 16;
  // How long the state stays `barred`. A stall lasts two ticks at most, so stalls then cost a program under a
  // twentieth of its time.
  static constexpr Duration kBar = std::chrono::milliseconds(50);

  // It needs no lock.
  State state() const { return state_.load(std::memory_order_relaxed); }

  void on_callers_poll(Time now) {
    if (now >= barred_until_) apply(Cause::bar_over);
    apply(Cause::callers_poll);
  }
  // Call if on_callers_poll() has made the state `polled`. `off_core`: the calling thread's wall time minus
  // its CPU time, of which only differences are used.
  void on_polling_started(Duration off_core) { off_core_ = off_core; }
  // A waiter goes to sleep, or a tick has passed with no turn.
  void on_callers_stop() { apply(Cause::callers_stop); }

  // The background thread has taken over. Callers leave work for it when they compute, when they lose their
  // core, and when they spin on memory. Only the last is a stall, and on_call() recognises it: the thread has
  // kept its core, and calls again as soon as the work is done.
  void on_taken_over(Time now, bool work_was_waiting) {
    rescued_at_ = work_was_waiting ? now : Time();
    if (!work_was_waiting) stalls_ = 0;
  }
  bool awaits_call() const { return rescued_at_ != Time(); }
  void on_call(Time now, Duration off_core) {
    const bool stalled =
        now - std::exchange(rescued_at_, {}) < kBackAtOnce && off_core - off_core_ < tick() / 2;
    stalls_ = !stalled ? 0 : now - std::exchange(stalled_at_, now) < 2 * kBar ? stalls_ + 1 : 1;
    if (stalls_ < 2) return;
    barred_until_ = now + kBar;
    apply(Cause::stalled_twice);
  }

  // The tick's length alternates from one stall to the next. Otherwise a program that computes for about one
  // tick could seem to stall twice in a row.
  Duration tick() const { return std::chrono::microseconds(stalls_ % 2 == 0 ? 1000 : 650); }

  // A turn moves a bounded amount, so callers that compute between their turns would throttle a large
  // transfer. Before a turn with a backlog, this returns whether to leave that to the background thread.
  bool is_throttled(std::uint64_t turn, Time now) {
    late_turns_ = turn == backlog_turn_ + 1 && now - backlog_left_at_ > kLongestAbsence ? late_turns_ + 1 : 0;
    return late_turns_ >= kMostLateTurns;
  }
  void on_backlog_left(std::uint64_t turn, Time now) {
    backlog_turn_ = turn;
    backlog_left_at_ = now;
  }

 private:
  enum class Cause : std::uint8_t { callers_poll, callers_stop, stalled_twice, bar_over };
  using enum State;
  // By state, then by cause.
  static constexpr std::array<std::array<State, 4>, 3> kNext{{
      {polled, armed, barred, armed},   // armed
      {polled, armed, polled, polled},  // polled
      {barred, barred, barred, armed},  // barred
  }};

  static constexpr Duration kBackAtOnce = std::chrono::microseconds(100);
  static constexpr Duration kLongestAbsence = std::chrono::microseconds(50);  // about a full turn's length
  // How many late turns in a row count as throttling. A caller that was merely preempted is late once.
  static constexpr std::uint32_t kMostLateTurns = 3;

  void apply(Cause cause) {
    state_.store(kNext[static_cast<std::size_t>(state())][static_cast<std::size_t>(cause)],
                 std::memory_order_relaxed);
  }

  std::atomic<State> state_{armed};
  Time barred_until_;
  Time rescued_at_;
  Time stalled_at_;
  Duration off_core_{};
  std::uint32_t stalls_ = 0;  // in a row
  std::uint32_t late_turns_ = 0;
  std::uint64_t backlog_turn_ = 0;  // the last turn that left a backlog
  Time backlog_left_at_;
};

}  // namespace redat::ia
