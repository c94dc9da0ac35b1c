#include "ia/progress_policy.h"

#include <gtest/gtest.h>

namespace redat::ia {
namespace {

using namespace std::chrono_literals;
using Tick = ProgressPolicy::Tick;

class Policy : public testing::Test {
 protected:
  void take_turns(int count) {
    while (count-- > 0) policy.on_caller_turn();
  }
  int finds_needed() {
    int finds = 0;
    for (; !policy.callers_keep_up(); ++finds) policy.on_caller_found_work();
    return finds;
  }
  void poll_for(ProgressPolicy::Duration time, bool leave_work_waiting) {
    policy.start_polling(now);
    policy.stop_polling();
    policy.on_taken_over(now += time, leave_work_waiting);
  }

  ProgressPolicy policy;
  ProgressPolicy::Time now{1h};
};

TEST_F(Policy, OnlyAnUnbrokenRunOfFindsEarnsPolling) {
  for (int find = 0; find < 7; ++find) policy.on_caller_found_work();
  policy.on_standby_found_work();
  EXPECT_EQ(finds_needed(), 8);
}

TEST_F(Policy, BusyPollingEarnsItThoughTheStandbyThreadComesFirst) {
  take_turns(15);
  EXPECT_FALSE(policy.on_interrupt());
  take_turns(16);
  EXPECT_TRUE(policy.on_interrupt());
  EXPECT_FALSE(policy.on_interrupt());
}

TEST_F(Policy, EachStallRaisesTheBarUpToALimit) {
  for (const int needed : {16, 32, 64, 128, 256, 512, 1024, 1024}) {
    poll_for(2ms, true);
    EXPECT_EQ(finds_needed(), needed);
  }
  take_turns(100'000);
  EXPECT_FALSE(policy.on_interrupt());
}

TEST_F(Policy, AShortSpellThatStalledNobodyChangesNothingAndALongOneResets) {
  poll_for(2ms, true);
  poll_for(2ms, false);
  EXPECT_EQ(finds_needed(), 16);
  poll_for(9ms, true);
  EXPECT_EQ(finds_needed(), 8);
}

TEST_F(Policy, TicksLeaveAPollerAloneAndTakeOverOnceItStops) {
  policy.start_polling(now);
  for (int tick = 0; tick < 5; ++tick) {
    take_turns(1);
    EXPECT_EQ(policy.on_tick(now += 1ms, false), Tick::skip);
  }
  EXPECT_EQ(policy.on_tick(now += 1ms, false), Tick::take_over);
  policy.stop_polling();
  EXPECT_FALSE(policy.needs_ticks());
}

TEST_F(Policy, ACallerWhoseTurnsAreTimedTakesOneTickEachMillisecond) {
  policy.start_polling(now);
  int taken = 0;
  for (int turn = 0; turn < 50; ++turn) {
    take_turns(1);
    taken += policy.on_timed_turn(now += 100us) ? 1 : 0;
  }
  EXPECT_EQ(taken, 5);
  EXPECT_EQ(policy.ticks(), 5U);
  for (int turn = 0; turn < 5; ++turn) {
    take_turns(1);
    EXPECT_FALSE(policy.on_timed_turn(now += 1ms)) << "a slow poller must not keep the standby thread away";
  }
}

TEST_F(Policy, ABacklogThatCallersKeepComingBackLateToGoesToTheStandbyThread) {
  const auto gives_up_after = [this](ProgressPolicy::Duration absence, int turns = 1) {
    policy.on_backlog_left(now);
    take_turns(turns);
    return policy.on_backlog_resumed(now += absence);
  };
  for (int round = 0; round < 3; ++round) {
    EXPECT_FALSE(gives_up_after(4ms));
    EXPECT_FALSE(gives_up_after(4ms));
    // Prompt, or a new backlog, since a turn in between left none.
    EXPECT_FALSE(round == 0 ? gives_up_after(50us) : gives_up_after(4ms, 2));
  }
  EXPECT_FALSE(gives_up_after(51us));
  EXPECT_FALSE(gives_up_after(51us));
  EXPECT_TRUE(gives_up_after(51us));
}

TEST_F(Policy, OneTickTakesOverIfTheLastTurnIsKnownToBeOld) {
  const auto tick_after = [this](ProgressPolicy::Duration pause, int untimed_turns) {
    take_turns(1);
    policy.on_timed_turn(now);
    take_turns(untimed_turns);
    return policy.on_tick(now += pause, false);
  };
  policy.start_polling(now);
  EXPECT_EQ(tick_after(999us, 0), Tick::skip);
  EXPECT_EQ(tick_after(1ms, 1), Tick::skip);
  EXPECT_EQ(tick_after(1ms, 0), Tick::take_over);
}

TEST_F(Policy, DeferredOutputGoesWithinTwoTicks) {
  policy.start_polling(now);
  take_turns(1);
  EXPECT_EQ(policy.on_tick(now += 1ms, true), Tick::skip);
  take_turns(1);
  EXPECT_EQ(policy.on_tick(now += 1ms, true), Tick::flush);
}

TEST_F(Policy, TicksLengthenOnlyOnADeviceAndOnlyWhileNobodySleeps) {
  policy.start_polling(now);
  for (int tick = 0; tick < 20; ++tick) {
    take_turns(1);
    policy.on_tick(now += 1ms, false);
  }
  EXPECT_EQ(policy.tick_length(false), 1ms);
  policy.assume_device();
  EXPECT_EQ(policy.tick_length(false), 8ms);
  EXPECT_EQ(policy.tick_length(true), 1ms);
  policy.start_polling(now);
  EXPECT_EQ(policy.tick_length(false), 1ms);
}

TEST_F(Policy, OnlyHandshakesInQuickSuccessionAreAStorm) {
  for (int count = 0; count < 20; ++count) policy.on_handshake(now += 2ms);
  EXPECT_FALSE(policy.in_handshake_storm());
  for (int count = 0; count < 8; ++count) policy.on_handshake(now += 100us);
  EXPECT_TRUE(policy.in_handshake_storm());
}

TEST_F(Policy, SpinsThatFailShortenButEverySixteenthIsWhole) {
  for (int spin = 0; spin < 33; ++spin) {
    EXPECT_EQ(policy.spin_length(), ProgressPolicy::Duration(64us) / (1 << std::min(spin % 16, 5)));
    policy.on_spin(false);
  }
  policy.on_spin(true);
  EXPECT_EQ(policy.spin_length(), 64us);
}

}  // namespace
}  // namespace redat::ia
