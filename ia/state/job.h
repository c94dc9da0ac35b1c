// This process's place in a parallel job, as its launcher's variables give it.
#pragma once

#include <cstdint>
#include <string>

namespace redat::state {

// Empty outside a job. Slurm's is JOB.STEP.
std::string job_in_environment();
// 0 without a rank.
uint32_t rank_plus_one_in_environment();

}  // namespace redat::state
