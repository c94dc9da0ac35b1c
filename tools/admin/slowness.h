#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/admin/wait_graph.h"

namespace redat::admin {

// Adds to `out` what slows each job that has no `stalled` node. A process or a link is named only if it
// does worse than its peers. Returns remarks on what is amiss in a whole job.
std::vector<std::string> report_slowness(const std::vector<WaitGraph::Node>& nodes,
                                         std::span<const v1::GetSnapshotResponse> hosts,
                                         const std::vector<bool>& stalled, v1::DiagnoseResponse& out);

}  // namespace redat::admin
