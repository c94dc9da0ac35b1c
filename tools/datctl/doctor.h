#pragma once

#include <string>
#include <vector>

#include "tools/datctl/session.h"

namespace redat::datctl {

// Checks the named adapters, or with no names every adapter, dat.conf and the host.
Exit doctor(const Options& options, const std::vector<std::string>& names, bool list_unused);

}  // namespace redat::datctl
