// What is said of a job's processes, from counts that a real job gives only now and then.
#include <gtest/gtest.h>

#include <deque>

#include "tools/admin/moving_job.h"

namespace redat::admin {
namespace {

// The first of four processes computes, and messages wait for its receives meanwhile.
bool is_told_of_receives(const std::vector<uint32_t>& own_receives, uint32_t peers_receives) {
  v1::ProcessSnapshot busy;
  busy.mutable_motion()->set_seconds(1);
  busy.mutable_motion()->set_running_seconds(1);
  std::vector<WaitGraph::Node> nodes(4);
  std::deque<v1::Link> links;
  const std::vector<v1::GetSnapshotResponse> hosts(1);
  for (size_t from = 0; from < nodes.size(); ++from) {
    nodes[from].process = &busy;
    nodes[from].host = 0;
    for (size_t to = 0; to < nodes.size(); ++to) {
      if (to == from) continue;
      v1::LinkMotion& motion = *links.emplace_back().mutable_motion();
      motion.set_transport("tcp");
      motion.set_messages(100);
      motion.set_receives(from == 0 ? own_receives[to - 1] : peers_receives);
      motion.set_missed_receives(from == 0 ? 50 : 0);
      motion.set_starved_seconds(from == 0 ? 0.5 : 0);
      nodes[from].ends.push_back({&links.back(), to});
    }
  }
  MovingJob job{nodes, hosts, {0, 1, 2, 3}};
  find_few_receives(job);
  return !job.slowdowns.empty();
}

TEST(FewReceives, UnreadEventsDoNotMakeABusyProcessAnOutlier) {
  EXPECT_FALSE(is_told_of_receives({2, 11, 11}, 8));
  EXPECT_FALSE(is_told_of_receives({8, 8, 8}, 25));
}

TEST(FewReceives, ABusyProcessWithFarFewerIsNamed) { EXPECT_TRUE(is_told_of_receives({2, 2, 2}, 32)); }

}  // namespace
}  // namespace redat::admin
