#pragma once

#include <span>
#include <string>

#include "tools/datctl/api.h"

namespace redat::datctl {

// Adds the first failures of a job that no server has a process of. The `silent` servers are not asked again.
// Throws admin::Failure if all answered, and none knows the job.
void explain_ended_job(Session& session, const std::string& job, std::span<const std::string> silent,
                       v1::DiagnoseResponse& diagnosis);

}  // namespace redat::datctl
