#pragma once

#include <chrono>
#include <map>
#include <string>
#include <unordered_map>

#include "tools/admin/folder.h"
#include "tools/admin/kernel_counts.h"

namespace redat::datd {

// The values of the labels `job` and `user`.
struct JobLabels {
  std::string job;
  std::string user;

  auto operator<=>(const JobLabels&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 errs
};

// Sums that only grow, though endpoints and processes come and go. They count from its construction.
class Tally {
 public:
  // Further jobs are summed under the labels of kOtherJobs.
  static constexpr size_t kMostJobs = 256;
  static inline const JobLabels kOtherJobs{"(other)", "(other)"};

  struct Traffic {
    uint64_t sent = 0;  // bytes
    uint64_t received = 0;
    uint64_t retransmissions = 0;
    uint64_t missed_receives = 0;
  };
  struct Job {
    Traffic traffic;
    uint64_t failures = 0;
    std::chrono::steady_clock::time_point seen;
  };

  explicit Tally(const admin::Folder& folder);
  void update(const admin::Folder& folder);
  // Looking a user's name up may ask a server, so it is done once for an adapter.
  JobLabels labels_of(const admin::AdapterReader& adapter) const;

  std::map<std::string, uint64_t> failures;  // by cause
  std::map<std::string, Traffic, std::less<>> transports;
  std::map<JobLabels, Job> jobs;  // each until 10 minutes after its last adapter has closed

 private:
  using TrafficByEndpoint = std::unordered_map<uint64_t, Traffic>;
  struct Followed {
    std::optional<admin::AdapterReader> reader;  // held open, for the last bytes of a process that ends
    std::optional<JobLabels> labels;
    uint64_t next_event = 0;
    TrafficByEndpoint counted;
  };

  void count(const admin::AdapterReader& adapter, Followed& followed);
  void count(std::string_view transport, const Traffic& now, Traffic& counted, Job& job);
  void add_to_job(const JobLabels& labels, const Job& added);
  void count_devices();

  std::map<admin::ObjectId, Followed> adapters_;
  admin::DeviceCounts devices_;
};

}  // namespace redat::datd
