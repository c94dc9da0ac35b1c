#include "tests/support/scheduling.h"

#include <sched.h>

#include "tests/support/check.h"

namespace redat::test {

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  require_system(sched_getaffinity(0, sizeof set, &set), "sched_getaffinity");
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

void pin_to(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  require_system(sched_setaffinity(0, sizeof set, &set), "sched_setaffinity");
}

bool become_real_time(int priority) {
  const sched_param parameters{priority};
  return sched_setscheduler(0, SCHED_FIFO, &parameters) == 0;
}

}  // namespace redat::test
