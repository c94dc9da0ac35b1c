#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "redat/admin/v1/admin.pb.h"

namespace redat::admin {

// A connection's end: its time, and a hash of whose it is. Hosts that share a history folder all report it.
using Occurrence = std::pair<uint64_t, size_t>;
Occurrence occurrence_of(const v1::ClosedConnection& closed);

// Explains jobs that have ended, from the failures that they left on any hosts. It keeps two failures for
// each process, however many it is given. No I/O.
class FirstFailures {
 public:
  // Asks a host for the first page of what add() needs.
  static v1::ListClosedConnectionsRequest request_for(const std::string& job);

  // In any order.
  void add(const v1::ListClosedConnectionsResponse& page);
  bool empty() const { return jobs_.empty(); }
  // Puts a finding for each job's first failure before the others. A job may get over a failed connect, so
  // after one of those its first broken connection is a finding too.
  void report(v1::DiagnoseResponse& out) const;

  // A process as its peers know it: the pid in its id, and its rank or -1.
  using Identity = std::pair<uint32_t, int64_t>;
  using Earliest = std::map<Identity, v1::ClosedConnection>;

 private:
  struct Job {
    Earliest failures;
    Earliest breaks;
    size_t count = 0;
  };

  v1::Finding finding_for(const v1::ClosedConnection& failure) const;

  std::map<std::pair<uint32_t, std::string>, Job> jobs_;  // by user and job
  std::map<std::string, std::string> hosts_;              // the name at each address
  std::set<Occurrence> seen_;
};

}  // namespace redat::admin
