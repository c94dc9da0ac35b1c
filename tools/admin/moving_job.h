// A job in which nothing is stalled, and the findings about what slows it.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "tools/admin/wait_graph.h"

namespace redat::admin {

// What slows some of a job's processes, or its links.
struct Slowdown {
  v1::Cause cause;
  std::vector<size_t> culprits;  // nodes, first the one at which `link` shows
  std::string summary;
  std::string remedy;
  const v1::Link* link = nullptr;
  bool probable = false;
};

// The processes of a job, or outside a job those that connections join. They are one another's peers.
struct MovingJob {
  const std::vector<WaitGraph::Node>& nodes;
  std::span<const v1::GetSnapshotResponse> hosts;
  std::vector<size_t> members;  // each has a `process` with a `motion`

  std::vector<Slowdown> slowdowns = {};
  // Those that lack a processor. Their connections look slow too, which is then no news.
  std::set<size_t> lacking_processor = {};
  // What holds for the whole job, and so has no culprit.
  std::vector<std::string> remarks = {};

  // Visits each end that has moved data, with its node.
  template <class Visit>
  void each_moving_end(const Visit& visit) const {
    for (const size_t member : members) {
      for (const WaitGraph::End& end : nodes[member].ends) {
        if (end.link->has_motion()) visit(member, end);
      }
    }
  }
};

// Each adds to the job's `slowdowns` and `remarks`. The first comes before the others.
void find_slow_processors(MovingJob& job);
void find_slow_links(MovingJob& job);
void find_few_receives(MovingJob& job);
void find_shortfalls(MovingJob& job);

}  // namespace redat::admin
