// What the kernel counts of processes and of RDMA ports, in /proc and /sys. What cannot be read is left out.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace redat::admin {

// In nanoseconds, since the thread started.
struct ThreadTimes {
  uint64_t running = 0;
  uint64_t delayed = 0;  // ready, but throttled or without a core
};

// By thread id.
std::map<std::string, ThreadTimes> thread_times(int pid);

struct QuotaCounts {
  uint64_t periods = 0;
  uint64_t throttled_periods = 0;
  double cores = 0;
};

// The CPU controller's tree, of cgroup version 1 or 2.
class CpuCgroups {
 public:
  CpuCgroups();

  // The process's cgroup and those above it, where they have a quota. By path.
  std::map<std::string, QuotaCounts> quotas_of(int pid) const;

 private:
  std::string root_;  // empty if none is mounted
  bool unified_ = false;
};

// Sums over all RDMA ports of the host. They count every user's traffic, and the kernel's.
struct DeviceCounts {
  uint64_t packets = 0;
  uint64_t retransmissions = 0;
  uint64_t missed_receives = 0;
};

DeviceCounts device_counts();

// How far a counter has risen. Zero if it has been reset.
inline uint64_t rise(uint64_t before, uint64_t after) { return after > before ? after - before : 0; }

}  // namespace redat::admin
