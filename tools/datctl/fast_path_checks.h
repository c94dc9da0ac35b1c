// What `datctl doctor` says of the system calls that only add speed.
#pragma once

#include "tools/datctl/findings.h"

namespace redat::datctl {

// Judges what a program gets that is started as datctl was.
void check_fast_paths(Findings& findings);

}  // namespace redat::datctl
