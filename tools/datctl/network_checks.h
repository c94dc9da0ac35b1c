// The doctor's checks of the key, the ports and multipath.
#pragma once

#include "tools/datctl/findings.h"

namespace redat::datctl {

void check_network(Findings& findings);

}  // namespace redat::datctl
