// The doctor's checks of the network settings.
#pragma once

#include "conf/dat_conf.h"
#include "tools/datctl/findings.h"

namespace redat::datctl {

// Of the environment's settings, and of multipath if that or a line turns it on.
void check_network(const std::vector<conf::File>& files, Findings& findings);

}  // namespace redat::datctl
