// This process's place in a parallel job, as its launcher's variables give it.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace redat::state {

// Slurm's comes last: under another launcher it numbers that launcher's daemons.
inline constexpr std::array kRankVariables{
    "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MPIRUN_RANK", "SLURM_PROCID"};

// Empty outside a job. Slurm's is JOB.STEP.
std::string job_in_environment();
// 0 without a rank.
uint32_t rank_plus_one_in_environment();

}  // namespace redat::state
