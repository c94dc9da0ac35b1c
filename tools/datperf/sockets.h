// Makes the TCP socket that a Control runs on. It has several paths where both hosts offer them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "tools/common/unique_fd.h"

namespace redat::datperf {

// An empty host means every address; port 0 means any free port.
tools::UniqueFd listen_on(const std::string& host, uint16_t port);
// "127.0.0.1 port 15829"
std::string local_name(const tools::UniqueFd& socket);
uint16_t local_port(const tools::UniqueFd& socket);
// Empty if none is waiting.
tools::UniqueFd accept_client(const tools::UniqueFd& listener);
// Tries a closed port again for a moment, since scripts start both sides at once.
tools::UniqueFd connect_to(const std::string& host, uint16_t port, std::chrono::seconds timeout);

}  // namespace redat::datperf
