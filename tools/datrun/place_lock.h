#pragma once

#include "tools/common/unique_fd.h"
#include "tools/datrun/settings.h"

namespace redat::datrun {

// Holds this host's place in the job for as long as the result is open. Throws if another datrun has it: a
// scheduler that starts two on every host would otherwise run the job twice.
tools::UniqueFd lock_place(const Settings& settings);

}  // namespace redat::datrun
