// What Slurm's variables say, and how to ask srun for one task on each host.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tools/datrun/layout.h"

namespace redat::datrun::slurm {

// Whether srun has started this process as one of several.
bool one_of_many_tasks();

// The allocation's nodes, with their tasks as `ranks` where Slurm gives them. Empty outside an allocation.
std::vector<Host> allocation();

// The words before the command. Empty unless every host is a node of the allocation.
std::vector<std::string> srun_on(const std::vector<Host>& hosts);

// Drops the variables that srun would take as options, to change its tasks' number, CPUs or streams.
void unset_srun_options();

}  // namespace redat::datrun::slurm
