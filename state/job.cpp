#include "state/job.h"

#include <charconv>
#include <cstdlib>
#include <initializer_list>

namespace redat::state {
namespace {

template <typename Names = std::initializer_list<const char*>>
std::string_view first_set(const Names& names) {
  for (const char* const name : names) {
    const char* const value = secure_getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

}  // namespace

std::string job_in_environment() {
  if (const auto chosen = first_set({"REDAT_JOB"}); !chosen.empty()) return std::string(chosen);
  if (std::string job(first_set({"SLURM_JOB_ID", "SLURM_JOBID"})); !job.empty()) {
    const auto step = first_set({"SLURM_STEP_ID"});
    return step.empty() ? job : job.append(".").append(step);
  }
  return std::string(first_set({"PMI_JOBID", "PMI_KVSNAME", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
                                "OMPI_MCA_orte_ess_jobid", "MPIRUN_ID", "PBS_JOBID", "LSB_JOBID"}));
}

uint32_t rank_plus_one_in_environment() {
  const auto text = first_set(kRankVariables);
  int32_t rank = -1;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, rank).ptr == end && rank >= 0 ? static_cast<uint32_t>(rank) + 1
                                                                         : 0;
}

}  // namespace redat::state
