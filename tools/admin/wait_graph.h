// Who waits for whom, across the snapshots of several hosts.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "redat/admin/v1/admin.pb.h"

namespace redat::admin {

// In place of the index of a process.
constexpr size_t kNobody = SIZE_MAX;

bool has_wait(const v1::Link& link, v1::Wait wait);
// An address without its qualifier.
std::string_view host_of(std::string_view address);

// It points into the snapshots, which must outlive it.
struct WaitGraph {
  // One end of a connection.
  struct End {
    const v1::Link* link;
    size_t peer = kNobody;            // the node at the other end
    const v1::Link* other = nullptr;  // its endpoint or request
  };

  // A process, or a barrier. A dead process has only an owner.
  struct Node {
    v1::Owner owner;
    size_t host = kNobody;
    const v1::ProcessSnapshot* process = nullptr;
    const v1::LaunchedRank* rank = nullptr;
    bool is_barrier = false;
    std::vector<End> ends = {};
    std::vector<size_t> awaited = {};
    std::vector<size_t> waiters = {};
    bool awaits_unseen = false;

    bool stopped() const {
      return (process != nullptr && process->stopped()) || (rank != nullptr && rank->stopped());
    }
    // Whether it does nothing but wait.
    bool blocked() const {
      return is_barrier || (process != nullptr && process->waiting()) ||
             (rank != nullptr && rank->barrier_seconds() > 0);
    }
  };

  explicit WaitGraph(std::span<const v1::GetSnapshotResponse> hosts);

  std::vector<Node> nodes;
};

}  // namespace redat::admin
