// What runs inside the keeper.
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include <cstddef>
#include <string>
#include <vector>

#include "tools/datrun/keeper.h"

namespace redat::datrun {

struct Launch {
  std::vector<std::string> command;
  size_t first_rank;
  size_t job_size;
  std::vector<RankEnds> ranks;
  rlimit descriptor_limit;       // as datrun found it
  std::vector<cpu_set_t> cores;  // the ranks take them in turn; empty for no binding
};

// Obeys orders from `socket` until it closes; then kills every descendant and exits.
[[noreturn]] void run_keeper(int socket, Launch& launch);

}  // namespace redat::datrun
