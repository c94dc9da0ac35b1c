#include "ia/progress/priority.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "ia/os/log.h"

namespace redat::ia {
namespace {

// The kernel's sched_attr.
struct Scheduling {
  std::uint32_t size, policy;
  std::uint64_t flags;
  std::int32_t nice;
  std::int32_t priority;
  std::uint64_t runtime, deadline, period;
};

std::optional<Scheduling> own_scheduling() {
  Scheduling scheduling{};
  if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) != 0) return {};
  return scheduling;
}

}  // namespace

// With the shortest slice, Linux 6.12 and later let this thread preempt a spinning application as soon as it
// wakes. Older kernels ignore the field. A thread that has only just run must still wait for the scheduler's
// tick, unless it also has a higher priority, which few processes may ask for.
void Priority::ask_to_run_promptly() {
  const std::lock_guard held(mutex_);
  std::optional<Scheduling> own = calls_.allowed() ? own_scheduling() : std::nullopt;
  if (!own || own->policy != SCHED_OTHER) return;
  own->runtime = 100'000;
  syscall(SYS_sched_setattr, 0, &*own, 0);
  own->nice -= 10;
  syscall(SYS_sched_setattr, 0, &*own, 0);
}

void Priority::outrank_caller(pthread_t background) {
  const std::optional<Scheduling> caller = calls_.allowed() ? own_scheduling() : std::nullopt;
  if (!caller || caller->priority <= outranked_) return;
  const std::lock_guard held(mutex_);
  outranked_ = caller->priority;
  const sched_param higher{outranked_ + 1};
  if (pthread_setschedparam(background, SCHED_FIFO, &higher) == 0) return;
  log(Level::info, "the background thread cannot have real-time priority ", higher.sched_priority,
      ", so it may run on any CPU");
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  pthread_setaffinity_np(background, sizeof all, &all);
}

}  // namespace redat::ia
