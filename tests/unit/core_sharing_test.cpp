#include "ia/progress/core_sharing.h"

#include <gtest/gtest.h>

#include <set>

namespace redat::ia {
namespace {

using namespace std::chrono_literals;
using Action = CoreSharing::Action;

// A thread whose batches of polls take a microsecond each.
class Poller : public testing::Test {
 protected:
  // Polls in vain until it gives up the core, and returns how. `polled` is for how long.
  Action poll_in_vain(CoreSharing::Duration batch = 1us) {
    const CoreSharing::Time start = now;
    Action action = Action::poll;
    for (int batches = 0; action == Action::poll && batches < 1000; ++batches)
      action = sharing.on_empty_polls(now += batch, batches == 0);
    polled = now - start;
    return action;
  }
  void yield_for(CoreSharing::Duration away) {
    ASSERT_EQ(poll_in_vain(), Action::yield);
    yielded(away);
  }
  void yielded(CoreSharing::Duration away) {
    sharing.on_yielded(now += away, [this] { return ++counts, sharers; });
  }

  CoreSharing sharing;
  CoreSharing::Time now{1h};
  CoreSharing::Duration polled{};
  int sharers = 0;  // as when the kernel does not tell
  int counts = 0;
};

TEST_F(Poller, AloneItYieldsRarely) {
  for (int round = 0; round < 3; ++round) {
    yield_for(300ns);
    EXPECT_GE(polled, 20us);
  }
}

TEST_F(Poller, BesideOtherPollersItYieldsAtOnceUntilTheyHaveGone) {
  yield_for(30us);
  yield_for(30us);
  EXPECT_EQ(polled, 1us);
  EXPECT_EQ(counts, 0);
  now += 2ms;
  yield_for(300ns);
  EXPECT_GE(polled, 20us);
}

TEST_F(Poller, BesideAThreadThatComputesItNapsAndSoonForgetsThat) {
  CoreSharing::Duration lost{};
  const CoreSharing::Time start = now;
  while (now - start < 2s) {
    if (poll_in_vain() == Action::nap) {
      sharing.on_napped(now += 50us);
    } else {
      yielded(2ms);
      lost += 2ms;
    }
  }
  EXPECT_LT(lost, 100ms);
  now += 100ms;
  EXPECT_EQ(poll_in_vain(), Action::yield);
}

TEST_F(Poller, AmongManyPollersItGoesOnYieldingAndCountsThemRarely) {
  sharers = 64;
  for (int round = 0; round < 100; ++round) yield_for(2ms);
  EXPECT_EQ(polled, 1us);
  EXPECT_LT(counts, 15);

  sharers = 2;
  yielded(20ms);
  EXPECT_EQ(poll_in_vain(), Action::nap);
}

TEST_F(Poller, AmongManyThreadsThatComputeItNaps) {
  sharers = 8;
  yield_for(7ms);
  EXPECT_EQ(poll_in_vain(), Action::nap);
}

// Otherwise each would find the others napping, wait long for its core, and nap again.
TEST_F(Poller, ThreadsThatBeganToNapApartStopTogether) {
  std::set<CoreSharing::Time> ends;
  for (const auto start : {0us, 700us, 1500us}) {
    sharing = {};
    now = CoreSharing::Time(1h + start);
    yield_for(1ms);
    while (poll_in_vain() == Action::nap) sharing.on_napped(now);
    ends.insert(std::chrono::floor<std::chrono::milliseconds>(now));
  }
  EXPECT_EQ(ends.size(), 1U);
}

TEST_F(Poller, OneThatComputesBetweenItsPollsKeepsItsCore) { EXPECT_EQ(poll_in_vain(200us), Action::poll); }

}  // namespace
}  // namespace redat::ia
