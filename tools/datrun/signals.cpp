#include "tools/datrun/signals.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#if !__GLIBC_PREREQ(2, 32)
extern "C" const char* const sys_sigabbrev[];  // exported, but in no header
#endif

namespace redat::datrun {

std::string signal_name(int signal) {
#if __GLIBC_PREREQ(2, 32)
  const char* name = sigabbrev_np(signal);
#else
  const char* name = signal > 0 && signal < NSIG ? sys_sigabbrev[signal] : nullptr;
#endif
  return name != nullptr ? std::string("SIG") + name : "signal " + std::to_string(signal);
}

std::vector<int> handled_signals() {
  std::vector<int> signals{SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) signals.push_back(SIGHUP);  // else under nohup
  return signals;
}

std::string describe_ending(int wait_status) {
  return WIFSIGNALED(wait_status) ? "was killed by " + signal_name(WTERMSIG(wait_status))
                                  : "exited with status " + std::to_string(WEXITSTATUS(wait_status));
}

int status_of_ending(int wait_status) {
  return WIFSIGNALED(wait_status) ? kKilledBy + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace redat::datrun
