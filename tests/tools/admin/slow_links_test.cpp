// What is said of a job's links, from counts that a real network gives only now and then.
#include <gmock/gmock.h>

#include <deque>

#include "tools/admin/moving_job.h"

namespace redat::admin {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

// A second in which a link moved `bytes`: always busy if `is_full`, and else in short bursts.
v1::Delivery second_with(uint64_t bytes, bool is_full) {
  v1::Delivery delivery;
  delivery.set_seconds(1);
  delivery.set_bytes(bytes);
  delivery.set_packets(bytes / 1400);
  delivery.set_busy_seconds(is_full ? 1 : 0.01);
  delivery.set_backlog(is_full ? kMebibyte : 0);
  delivery.set_burst_rate(is_full ? bytes : 1000 * kMebibyte);
  delivery.set_round_trip_seconds(is_full ? 0.05 : 0.0001);
  return delivery;
}

// The job has one process on each of the hosts n0 to n3.
std::vector<std::string> said_of(
    const std::function<v1::Delivery(size_t from, size_t to)>& delivery_between) {
  std::vector<WaitGraph::Node> nodes(4);
  std::deque<v1::Link> links;
  const std::vector<v1::GetSnapshotResponse> hosts(nodes.size());
  for (size_t from = 0; from < nodes.size(); ++from) {
    nodes[from].owner.set_host('n' + std::to_string(from));
    nodes[from].host = from;
    for (size_t to = 0; to < nodes.size(); ++to) {
      if (to == from) continue;
      v1::Link& link = links.emplace_back();
      link.set_local_address("192.0.2." + std::to_string(from) + ":1");
      link.set_remote_address("192.0.2." + std::to_string(to) + ":1");
      *link.mutable_motion()->mutable_delivery() = delivery_between(from, to);
      nodes[from].ends.push_back({&link, to});
    }
  }
  MovingJob job{nodes, hosts, {0, 1, 2, 3}};
  find_slow_links(job);
  std::vector<std::string> summaries;
  summaries.reserve(job.slowdowns.size());
  for (const Slowdown& slowdown : job.slowdowns) summaries.push_back(slowdown.summary);
  return summaries;
}

TEST(SlowLinks, AHostThatOnlySendsMoreIsNotSlow) {
  EXPECT_THAT(said_of([](size_t from, size_t) {
                return second_with(from == 0 ? 7 * kMebibyte : kMebibyte / 8, from == 0);
              }),
              testing::IsEmpty());
}

TEST(SlowLinks, WhatANarrowHostDropsIsNoSecondFinding) {
  EXPECT_THAT(said_of([](size_t from, size_t to) {
                v1::Delivery delivery = second_with(2 * kMebibyte, from == 2);
                if (from == 1 && to == 2) delivery.set_lost_packets(30);
                return delivery;
              }),
              testing::ElementsAre(
                  testing::StartsWith("every link from n2 is limited by the network, at 6.0 MiB/s")));
}

}  // namespace
}  // namespace redat::admin
