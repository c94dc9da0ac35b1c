#pragma once

#include <string>

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/folder.h"

namespace redat::admin {

// Gathers what the diagnosis needs to know of this host. Waits shorter than `threshold` nanoseconds are left
// out. If anything moves, this takes a moment; see Motion.
void take_snapshot(const Folder& folder, const std::string& job, uint64_t threshold,
                   v1::GetSnapshotResponse& out);

}  // namespace redat::admin
