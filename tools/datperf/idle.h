#pragma once

#include <cstddef>
#include <vector>

#include "tools/datperf/buffers.h"
#include "tools/datperf/session.h"

namespace redat::datperf {

// Connections that stay open with receives posted. Both sides construct and use them together.
class IdleConnections {
 public:
  // Each has queues of `depth` and keeps `receives` posted; `evd` must have room for events().
  IdleConnections(const Session& session, const tools::Evd& evd, size_t count, size_t depth, size_t receives);

  static size_t events(size_t count, size_t receives) { return count * (receives + 1); }

  // One small message each way on every connection, so that what a library sets up on first use exists.
  void use_once();
  void disconnect() const { session_.disconnect(endpoints_); }

 private:
  const Session& session_;
  const tools::Evd& evd_;
  Memory memory_;
  tools::Region region_;
  DAT_LMR_TRIPLET out_;
  DAT_LMR_TRIPLET in_;
  std::vector<tools::Endpoint> endpoints_;
};

}  // namespace redat::datperf
