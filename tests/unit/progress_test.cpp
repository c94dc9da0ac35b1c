// Traces of programs that change phase, against the progress table.
#include "ia/progress/progress.h"

#include <gtest/gtest.h>

#include <random>

namespace redat::ia {
namespace {

using namespace std::chrono_literals;
using Duration = Progress::Duration;

// Plays the engine's part: a takeover comes at the second tick after the callers' last turn.
class Trace : public testing::Test {
 protected:
  bool poll() {
    if (progress.awaits_call()) progress.on_call(now, off_core);
    progress.on_callers_poll(now += 1us);
    progress.on_polling_started(off_core);
    return progress.state() == Progress::State::polled;
  }
  void take_over(bool work_was_waiting) {
    progress.on_callers_stop();
    progress.on_taken_over(now, work_was_waiting);
  }

  // With a message in flight. Returns whether the exchange after it is polled.
  bool compute(Duration length) {
    const Progress::Time end = now + length;
    if (progress.state() == Progress::State::polled && 2 * progress.tick() < length) {
      now += 2 * progress.tick();
      take_over(true);
    }
    now = end;
    return poll();
  }

  // It polls for its own completion, and then waits for the reply without a call. Returns the time lost.
  Duration spin_on_memory_for(Duration length) {
    Duration lost{};
    for (const Progress::Time end = now + length; now < end; now += 10us) {
      if (!poll()) continue;
      lost += 2 * progress.tick();
      now += 2 * progress.tick();
      take_over(true);
    }
    return lost;
  }

  Progress progress;
  Progress::Time now{1h};
  Duration off_core{};
};

TEST_F(Trace, AProgramThatSpinsOnMemoryLosesATwentiethAtMost) { EXPECT_LT(spin_on_memory_for(10s), 500ms); }

TEST_F(Trace, PollingReturnsWithin64MillisecondsOfTheLastSpin) {
  for (const Duration spin : {5ms, 70ms, 3000ms}) {
    spin_on_memory_for(spin);
    const Progress::Time start = now;
    while (!poll()) ASSERT_LT(now - start, 64ms);
  }
}

TEST_F(Trace, NoRegularPhaseOfComputingBarsPolling) {
  for (Duration length = 100us; length < 6ms; length += 10us) {
    now += 1s;
    for (int phase = 0; phase < 50; ++phase) ASSERT_TRUE(compute(length)) << length.count();
  }
}

TEST_F(Trace, IrregularPhasesHardlyEverDo) {
  std::mt19937 random(1);
  int barred = 0;
  for (int phase = 0; phase < 10'000; ++phase) barred += compute(1ms + random() % 4000 * 1us) ? 0 : 1;
  EXPECT_LT(barred, 200);
}

// The background thread's turn often ends with the core going back to the caller.
TEST_F(Trace, LosingTheCoreIsNoStall) {
  for (int round = 0; round < 10; ++round) {
    ASSERT_TRUE(poll());
    now += 2ms;
    off_core += 2ms;
    take_over(true);
  }
}

TEST_F(Trace, ATakeoverThatFindsNoWorkIsNoStall) {
  for (int round = 0; round < 10; ++round) {
    ASSERT_TRUE(poll());
    take_over(false);
  }
}

TEST_F(Trace, ALargeTransferIsLeftToTheStandbyThreadOnlyAfterSeveralLateTurns) {
  std::uint64_t turn = 0;
  const auto throttled_after = [&](Duration absence) {
    progress.on_backlog_left(turn, now);
    return progress.is_throttled(++turn, now += absence);
  };
  for (const Duration absence : {1ms, 1ms, 0ms, 1ms, 1ms}) EXPECT_FALSE(throttled_after(absence));
  EXPECT_TRUE(throttled_after(1ms));
}

}  // namespace
}  // namespace redat::ia
