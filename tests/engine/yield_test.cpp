#include "ia/yield.h"

#include <gtest/gtest.h>

namespace redat::ia {
namespace {

using namespace std::chrono_literals;

// The number of polls between offers that a thread settles on.
int settled(int polls, Yield::Duration poll, Yield::Duration away) {
  for (int offer = 0; offer < 8; ++offer) polls = Yield::polls_after(polls, polls * poll, away);
  return polls;
}

TEST(Yield, AmongOtherPollersSlowPollsAreFewerAndQuickOnesAreNot) {
  for (const int from : {Yield::kFewestPolls, Yield::kMostPolls}) {
    EXPECT_EQ(settled(from, 10ns, 100us), 128);
    EXPECT_EQ(settled(from, 400ns, 100us), 32);
    EXPECT_EQ(settled(from, 5us, 100us), 16);
  }
}

TEST(Yield, AloneOrBesideAThreadThatComputesTheyAreAllBackAtOnce) {
  EXPECT_EQ(Yield::polls_after(16, 80us, 300ns), 128);
  EXPECT_EQ(Yield::polls_after(16, 80us, 3ms), 128);
}

}  // namespace
}  // namespace redat::ia
