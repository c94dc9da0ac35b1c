// The host lists that people, schedulers and other launchers write. Each function throws
// std::invalid_argument. A host's `ranks` is 0 where the text gives no count.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "tools/datrun/layout.h"

namespace redat::datrun {

// "n1:4,n[2-3]"
std::vector<Host> parse_hosts(std::string_view list);

// A line is "NAME", "NAME:4", "NAME slots=4" or "NAME 4 QUEUE@NAME ...". `patience` is for a pipe.
std::vector<Host> read_host_file(const std::string& path, std::chrono::seconds patience);

}  // namespace redat::datrun
