#pragma once

#include "tools/common/unique_fd.h"

namespace redat::datrun {

// A pipe with this process's standard input in it. An event loop cannot watch that itself: it may be a file,
// or a terminal that the shell shares and that must keep its blocking mode.
tools::UniqueFd pump_standard_input();

}  // namespace redat::datrun
