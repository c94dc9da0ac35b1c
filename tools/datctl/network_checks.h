// The doctor's checks of the network settings.
#pragma once

#include "tools/datctl/findings.h"

namespace redat::datctl {

// Of the environment's settings, and of the kernel's room for datagrams.
void check_network(Findings& findings);

}  // namespace redat::datctl
