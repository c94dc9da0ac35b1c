#include "ia/soft/tcp/burst_policy.h"

#include <gtest/gtest.h>

namespace redat::ia::tcp {
namespace {

using namespace std::chrono_literals;

class Bursts : public testing::Test {
 protected:
  // Posts back to back, and returns how many were held.
  int burst(int posts) {
    int held = 0;
    for (int post = 0; post < posts; ++post) held += policy.on_post(now += 100ns);
    return held;
  }
  // The program posts, then makes no call until the tick. Returns whether that delayed anything.
  bool post_then_compute(int posts) {
    const bool delayed = burst(posts) > 0;
    now += 1ms;
    if (delayed) policy.on_released(now);
    return delayed;
  }

  BurstPolicy policy;
  BurstPolicy::Time now = BurstPolicy::Time(1s);
};

TEST_F(Bursts, AStreamIsHeldAfterItsStart) { EXPECT_GT(burst(10'000), 9900); }

TEST_F(Bursts, AConversationIsNeverHeld) {
  for (int turn = 0; turn < 1000; ++turn) {
    policy.on_reply();
    EXPECT_EQ(burst(1), 0);
  }
}

TEST_F(Bursts, TwoPostsLeaveAtOnceEvenAfterAStream) {
  burst(10'000);
  now += 1ms;
  for (int round = 0; round < 1000; ++round) EXPECT_FALSE(post_then_compute(2));
}

TEST_F(Bursts, TheTimeOfASystemCallDoesNotEndABurst) {
  for (int post = 0; post < 100; ++post) {
    burst(1);
    policy.on_sent(now += 20us);
  }
  EXPECT_EQ(burst(1), 1);
}

TEST_F(Bursts, AProgramThatComputesIsDelayedRarelyAndThatIsSoonForgotten) {
  int delays = 0;
  for (int round = 0; round < 2000; ++round) delays += post_then_compute(32);
  EXPECT_LE(delays, 2000 / 50);
  now += 50ms;
  EXPECT_EQ(burst(100), 98);
}

TEST_F(Bursts, AStreamThatIsPreemptedNowAndThenKeepsBeingHeld) {
  burst(1000);
  for (int round = 0; round < 20; ++round) {
    post_then_compute(1000);
    EXPECT_EQ(burst(100), 98);
  }
}

TEST_F(Bursts, AProgramThatPollsAfterEachBurstKeepsBeingHeld) {
  int held = 0;
  for (int round = 0; round < 100; ++round) {
    held = burst(32);
    policy.on_released(now += 5us);
  }
  EXPECT_EQ(held, 30);
}

}  // namespace
}  // namespace redat::ia::tcp
