// The API's actions. Each asks the process itself, and throws Failure unless that has done it by the
// deadline. An action that has timed out is not carried out later.
#pragma once

#include <chrono>
#include <string>

#include "tools/admin/folder.h"

namespace redat::admin {

using Deadline = std::chrono::system_clock::time_point;

void disconnect_endpoint(const Scope& scope, const std::string& id, Deadline deadline);
void reject_request(const Scope& scope, const std::string& id, Deadline deadline);
void set_log_level(const Scope& scope, const std::string& id, const std::string& level, Deadline deadline);

}  // namespace redat::admin
