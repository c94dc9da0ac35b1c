#include "tools/datrun/slurm.h"

#include <cstdlib>
#include <set>

#include "tools/common/host_ranges.h"
#include "tools/common/number.h"
#include "tools/datrun/host_list.h"

namespace redat::datrun::slurm {
namespace {

using tools::to_number;

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

// "2(x3),1" is 2, 2, 2 and 1. Empty unless there is a count for each node.
std::vector<size_t> tasks_per_node(size_t nodes) {
  std::vector<size_t> counts;
  for (const std::string& item : tools::split_host_list(variable("SLURM_TASKS_PER_NODE"))) {
    const size_t open = item.find("(x");
    const auto count = to_number<uint32_t>(item.substr(0, open));
    const auto times =
        open == item.npos ? 1 : to_number<size_t>(item.substr(open + 2, item.size() - open - 3));
    if (!count || !times || *times > nodes - counts.size()) return {};
    counts.insert(counts.end(), *times, *count);
  }
  return counts.size() == nodes ? counts : std::vector<size_t>();
}

}  // namespace

bool one_of_many_tasks() { return to_number<size_t>(variable("SLURM_STEP_NUM_TASKS")).value_or(1) > 1; }

std::vector<Host> allocation() {
  if (variable("SLURM_JOB_ID").empty()) return {};
  std::vector<Host> nodes = parse_hosts(variable("SLURM_JOB_NODELIST"));
  const std::vector<size_t> counts = tasks_per_node(nodes.size());
  for (size_t node = 0; node < counts.size(); ++node) nodes[node].ranks = counts[node];
  return nodes;
}

std::vector<std::string> srun_on(const std::vector<Host>& hosts) {
  std::set<std::string> nodes;
  for (const Host& node : allocation()) nodes.insert(node.name);
  std::string list;
  for (const Host& host : hosts) {
    if (!nodes.contains(host.name)) return {};
    list.append(list.empty() ? "" : ",").append(host.name);
  }
  const std::string count = std::to_string(hosts.size());
  return {"srun", "--nodelist=" + list, "--nodes=" + count, "--ntasks=" + count, "--ntasks-per-node=1",
          // The ranks need all of the job's CPUs, also beside the step of an interactive shell.
          "--whole", "--overlap", "--cpu-bind=none",
          // A task fails only if it could not report, and one that has reported may end long before the rest.
          "--kill-on-bad-exit=1", "--wait=0", "--mpi=none", "--export=ALL", "--chdir=/", "--quiet"};
}

void unset_srun_options() {
  for (const char* const name :
       {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK",
        "SLURM_NTASKS_PER_CORE", "SLURM_NTASKS_PER_SOCKET", "SLURM_NTASKS_PER_GPU", "SLURM_DISTRIBUTION",
        "SLURM_HOSTFILE", "SLURM_EXACT", "SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE",
        "SLURM_STDOUTMODE", "SLURM_STDERRMODE", "SRUN_INPUT", "SRUN_OUTPUT", "SRUN_ERROR"})
    unsetenv(name);
}

}  // namespace redat::datrun::slurm
