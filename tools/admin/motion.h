// What a host's processes do between two looks at their counters, a moment apart.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/folder.h"
#include "tools/admin/kernel_counts.h"

namespace redat::admin {

class Motion {
 public:
  // Looks at the job's processes. If any may be moving, it sleeps for a moment and looks again.
  Motion(const Folder& folder, const std::string& job);

  // Each sets the `motion` of its last argument, or the `devices`, if it has something to tell.
  void describe(const AdapterReader& adapter, const state::Cell& endpoint, v1::Link& out) const;
  void describe(const ObjectId& process, v1::ProcessSnapshot& out) const;
  void describe(v1::GetSnapshotResponse& out) const;

 private:
  struct EndpointSample {
    state::EndpointCounters counters{};
    uint32_t missed_receives = 0;
    uint64_t starved_for = 0;
    uint64_t receive_evd = 0;
    uint64_t unread = 0;  // its share of that EVD's events
    uint64_t paths = 0;   // the cell of `delivery`, which a new connection replaces; or 0
    state::DeliveryRecord delivery{};
  };
  // By id. Those that have long been idle are left out.
  using EndpointSamples = std::unordered_map<uint64_t, EndpointSample>;

  struct ProcessSample {
    uint64_t time = 0;
    std::map<std::string, ThreadTimes> threads;
    std::map<std::string, QuotaCounts> quotas;
    bool attends = false;
  };

  struct Look {
    Look(const Folder& folder, const std::string& job);
    void add(const AdapterReader& adapter, const CpuCgroups& cgroups);
    const EndpointSample* find(const ObjectId& adapter, uint64_t endpoint) const;

    std::map<ObjectId, EndpointSamples> adapters;
    std::map<ObjectId, ProcessSample> processes;
    DeviceCounts devices = device_counts();
    uint64_t time;
    bool may_move = false;
  };

  Look first_;
  std::optional<Look> second_;
};

// Launchers have connections too, but the job's speed does not depend on them.
bool is_launcher(const AdapterReader& adapter);

}  // namespace redat::admin
