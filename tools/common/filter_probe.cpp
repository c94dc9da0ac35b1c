#include "tools/common/filter_probe.h"

#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>

#include "tools/common/unique_fd.h"

// A filter sees a call's numbers and not its memory, so the probes pass the library's numbers and need not
// succeed.
namespace redat::tools {
namespace {

void try_cross_memory() {
  const iovec nothing{};
  process_vm_readv(getppid(), &nothing, 1, &nothing, 1, 0);
  process_vm_writev(getppid(), &nothing, 1, &nothing, 1, 0);
}

void try_ptracer() { prctl(PR_SET_PTRACER, static_cast<unsigned long>(getppid()), 0, 0, 0); }

void try_priority() {
  constexpr unsigned kSchedAttrSize = 48;
  syscall(SYS_sched_getattr, 0, nullptr, kSchedAttrSize, 0);
  syscall(SYS_sched_setattr, 0, nullptr, 0);
  syscall(SYS_sched_setscheduler, getpid(), SCHED_FIFO, nullptr);
  syscall(SYS_sched_setaffinity, getpid(), sizeof(cpu_set_t), nullptr);
}

void try_procmap_query() {
  const UniqueFd maps(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
  ioctl(maps.get(), _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, 104), nullptr);
}

void try_membarrier() {
  constexpr int kQuery = 0, kPrivateExpedited = 8, kRegisterPrivateExpedited = 16;  // old headers lack them
  for (const int command : {kQuery, kRegisterPrivateExpedited, kPrivateExpedited})
    syscall(SYS_membarrier, command, 0, 0);
}

bool survives(void (*calls)()) {
  constexpr int kPatienceMs = 10'000;  // a filter may pass the call to a supervisor that never answers
  // A pipe and not the exit status, which is lost if SIGCHLD is ignored.
  auto [answer, childs_end] = make_pipe("cannot make a pipe");
  const pid_t child = fork();
  if (child < 0) return false;
  if (child == 0) {
    // No core dump, even if the filter kills for prctl. Unlike 0, a limit of 1 stops one that is piped too.
    const rlimit tiny{1, 1};
    setrlimit(RLIMIT_CORE, &tiny);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0);  // the library's check for a further filter
    calls();
    _exit(write(childs_end.get(), "", 1) == 1 ? 0 : 1);
  }
  childs_end.reset();
  pollfd ready{answer.get(), POLLIN, 0};
  if (poll(&ready, 1, kPatienceMs) <= 0) kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return (ready.revents & POLLIN) != 0;
}

}  // namespace

std::vector<ProbedCalls> probe_optional_calls() {
  return {{"REDAT_SHM_CMA", survives(try_cross_memory)},
          {"REDAT_PTRACER", survives(try_ptracer)},
          {"REDAT_PRIORITY", survives(try_priority)},
          {"REDAT_PROCMAP_QUERY", survives(try_procmap_query)},
          {"REDAT_MEMBARRIER", survives(try_membarrier)}};
}

}  // namespace redat::tools
