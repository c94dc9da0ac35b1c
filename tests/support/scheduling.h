// Where and when the calling thread runs.
#pragma once

#include <vector>

namespace redat::test {

std::vector<int> allowed_cpus();
void pin_to(int cpu);
// False if it is not permitted.
bool become_real_time(int priority);

}  // namespace redat::test
