#pragma once

#include <sched.h>

#include <vector>

namespace redat::datrun {

// The cores on which this process may run, in order, each as the set of its allowed hardware threads.
std::vector<cpu_set_t> allowed_cores();

}  // namespace redat::datrun
