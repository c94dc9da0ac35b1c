#include "tools/admin/kernel_counts.h"

#include <unistd.h>

#include <sstream>

#include "ia/os/proc.h"

namespace redat::admin {
namespace {

std::istringstream contents_of(const std::string& path) {
  return std::istringstream(ia::read_file(path).value_or(""));
}

std::vector<std::string> entries_of(const std::string& folder) {
  return ia::names_in(folder).value_or(std::vector<std::string>());
}

// Each line of /proc/PID/cgroup is "NUMBER:CONTROLLERS:PATH". Version 2 lists no controller.
std::string cgroup_of(int pid, bool unified) {
  std::istringstream lines = contents_of("/proc/" + std::to_string(pid) + "/cgroup");
  std::string number, controllers, path;
  while (getline(lines, number, ':') && getline(lines, controllers, ':') && getline(lines, path)) {
    if (unified ? controllers.empty() : (',' + controllers + ',').find(",cpu,") != std::string::npos)
      return path;
  }
  return "";
}

// Without a quota, version 2 has the word "max" and version 1 has -1.
QuotaCounts read_quota(const std::string& folder, bool unified) {
  double quota = 0, period = 0;
  if (unified) {
    contents_of(folder + "/cpu.max") >> quota >> period;
  } else {
    contents_of(folder + "/cpu.cfs_quota_us") >> quota;
    contents_of(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  QuotaCounts counts{.cores = quota / period};
  std::istringstream lines = contents_of(folder + "/cpu.stat");
  std::string name;
  for (uint64_t value = 0; lines >> name >> value;) {
    if (name == "nr_periods") counts.periods = value;
    if (name == "nr_throttled") counts.throttled_periods = value;
  }
  return counts;
}

struct PortCounter {
  const char* file;
  uint64_t DeviceCounts::*sum;
};

// Each driver has its own names.
constexpr PortCounter kPortCounters[] = {
    {"counters/port_xmit_packets", &DeviceCounts::packets},
    // mlx5
    {"hw_counters/out_of_buffer", &DeviceCounts::missed_receives},
    {"hw_counters/packet_seq_err", &DeviceCounts::retransmissions},
    {"hw_counters/local_ack_timeout_err", &DeviceCounts::retransmissions},
    // mlx4
    {"hw_counters/rq_num_rnr", &DeviceCounts::missed_receives},
    {"hw_counters/sq_num_oos", &DeviceCounts::retransmissions},
    {"hw_counters/sq_num_to", &DeviceCounts::retransmissions},
    // Soft-RoCE
    {"hw_counters/sent_pkts", &DeviceCounts::packets},
    {"hw_counters/send_rnr_err", &DeviceCounts::missed_receives},
    {"hw_counters/completer_retry_err", &DeviceCounts::retransmissions},
};

}  // namespace

std::map<std::string, ThreadTimes> thread_times(int pid) {
  const std::string folder = "/proc/" + std::to_string(pid) + "/task/";
  std::map<std::string, ThreadTimes> threads;
  for (const std::string& thread : entries_of(folder)) {
    ThreadTimes times;
    if (contents_of(folder + thread + "/schedstat") >> times.running >> times.delayed)
      threads[thread] = times;
  }
  return threads;
}

// `ip netns exec` mounts a fresh /sys, without the cgroups. The process that ran it still has them.
CpuCgroups::CpuCgroups() {
  for (const pid_t process : ia::lineage(getpid())) {
    const std::string mounts = "/proc/" + std::to_string(process) + "/root/sys/fs/cgroup";
    unified_ = access((mounts + "/cgroup.controllers").c_str(), F_OK) == 0;
    if (!unified_ && access((mounts + "/cpu/cpu.stat").c_str(), F_OK) != 0) continue;
    root_ = unified_ ? mounts : mounts + "/cpu";
    return;
  }
}

std::map<std::string, QuotaCounts> CpuCgroups::quotas_of(int pid) const {
  std::map<std::string, QuotaCounts> quotas;
  std::string path = cgroup_of(pid, unified_);
  // A cgroup outside this process's cgroup namespace starts with "/..", and is not in the mount.
  if (root_.empty() || !path.starts_with('/') || path.starts_with("/..")) return quotas;
  for (;; path.resize(std::max<size_t>(1, path.rfind('/')))) {
    if (const QuotaCounts counts = read_quota(root_ + path, unified_); counts.cores > 0)
      quotas[path] = counts;
    if (path == "/") return quotas;
  }
}

DeviceCounts device_counts() {
  const std::string devices = "/sys/class/infiniband/";
  DeviceCounts counts;
  for (const std::string& device : entries_of(devices)) {
    const std::string ports = devices + device + "/ports/";
    for (const std::string& port : entries_of(ports)) {
      const std::string folder = ports + port + '/';
      for (const PortCounter& counter : kPortCounters) {
        if (uint64_t value = 0; contents_of(folder + counter.file) >> value) counts.*counter.sum += value;
      }
    }
  }
  return counts;
}

}  // namespace redat::admin
