#include "tools/datrun/cores.h"

#include <fstream>
#include <map>
#include <string>

#include "tools/common/unique_fd.h"

namespace redat::datrun {

std::vector<cpu_set_t> allowed_cores() {
  cpu_set_t allowed{};
  tools::check_errno(sched_getaffinity(0, sizeof allowed, &allowed), "cannot list the CPUs");
  std::vector<cpu_set_t> cores;
  std::map<size_t, size_t> core_by_first_thread;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::ifstream siblings("/sys/devices/system/cpu/cpu" + std::to_string(cpu) +
                           "/topology/thread_siblings_list");
    size_t first_thread = 0;
    if (!(siblings >> first_thread)) first_thread = cpu;
    const auto [core, added] = core_by_first_thread.try_emplace(first_thread, cores.size());
    if (added) cores.emplace_back();
    CPU_SET(cpu, &cores[core->second]);
  }
  return cores;
}

}  // namespace redat::datrun
