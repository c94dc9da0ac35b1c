#pragma once

#include <string>

#include "tools/datctl/client.h"

namespace redat::datctl {

// Connects to HOST:PORT once more, to find out why gRPC could not: that reports most mistakes alike. Empty if
// it finds nothing wrong. It blocks SIGPIPE in the calling thread.
std::string why_unreachable(const std::string& address, const ClientOptions& options);

}  // namespace redat::datctl
