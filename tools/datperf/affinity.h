#pragma once

#include <sched.h>

#include <span>
#include <stdexcept>
#include <string>

namespace redat::datperf {

// Keeps the calling thread, and those that it starts later, on these CPUs. An empty list changes nothing.
inline void pin_to(std::span<const unsigned> cpus) {
  if (cpus.empty()) return;
  cpu_set_t wanted{};
  for (const unsigned cpu : cpus) CPU_SET(cpu, &wanted);
  // The kernel drops the CPUs that it cannot give, and fails only if none is left.
  cpu_set_t granted{};
  if (sched_setaffinity(0, sizeof wanted, &wanted) == 0) sched_getaffinity(0, sizeof granted, &granted);
  for (const unsigned cpu : cpus) {
    if (!CPU_ISSET(cpu, &granted))
      throw std::runtime_error("CPU " + std::to_string(cpu) + " is not available");
  }
}

}  // namespace redat::datperf
