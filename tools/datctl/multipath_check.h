// The doctor's check that the kernel will spread a connection over the host's links.
#pragma once

#include <set>

#include "conf/dat_conf.h"
#include "tools/datctl/findings.h"

namespace redat::datctl {

// Whether REDAT_MULTIPATH or a line turns it on.
bool wants_multipath(const std::vector<conf::File>& files);

// `adapters` has the addresses of the adapters in question, if they are known. The remedy is a shell command.
Finding check_multipath(const std::set<std::string>& adapters);

}  // namespace redat::datctl
