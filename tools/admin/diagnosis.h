#pragma once

#include <span>
#include <string>

#include "redat/admin/v1/admin.pb.h"

namespace redat::admin {

// Finds what the processes of these hosts wait for, and what slows those that move. `silent` names the hosts
// that gave no snapshot. No I/O.
v1::DiagnoseResponse diagnose(std::span<const v1::GetSnapshotResponse> hosts,
                              std::span<const std::string> silent);

}  // namespace redat::admin
