// The API's actions. Each asks the process itself, and throws Failure unless that has done it by the
// deadline. An action that has timed out is not carried out later.
#pragma once

#include <chrono>
#include <string>

namespace redat::admin {

using Deadline = std::chrono::system_clock::time_point;

void disconnect_endpoint(const std::string& folder, const std::string& id, Deadline deadline);
void reject_request(const std::string& folder, const std::string& id, Deadline deadline);
void set_log_level(const std::string& folder, const std::string& id, const std::string& level,
                   Deadline deadline);

}  // namespace redat::admin
