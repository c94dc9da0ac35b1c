#include "tools/datrun/agent_link.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "tools/common/process.h"
#include "tools/datrun/signals.h"
#include "tools/datrun/slurm.h"
#include "tools/datrun/text_file.h"

namespace redat::datrun {

AgentLink::AgentLink(EventLoop& loop, RemoteCommand command, const rlimit& descriptor_limit,
                     const EventLoop::Task& changed)
    : command_(std::move(command)),
      process_(spawn(command_.words, descriptor_limit)),
      orders_(loop, std::move(process_.in)),
      reports_(loop, std::move(process_.out),
               [this, changed](std::string_view bytes) {
                 records_.append(bytes);
                 changed();
               }),
      complaints_(loop, std::move(process_.err), [this](std::string_view bytes) {
        keep_tail(last_complaints_, bytes);
        complaints_.request();
      }) {
  reports_.request();
  complaints_.request();
}

AgentLink::~AgentLink() {
  if (wait_status_) return;
  kill(-process_.pid, SIGKILL);
  kill(process_.pid, SIGKILL);
  waitpid(process_.pid, nullptr, 0);
}

AgentLink::Process AgentLink::spawn(std::vector<std::string> words, const rlimit& descriptor_limit) {
  constexpr const char* kFailure = "cannot open descriptors for that many hosts (see ulimit -n)";
  tools::FdPair in = tools::make_pipe(kFailure), out = tools::make_pipe(kFailure),
                err = tools::make_pipe(kFailure);
  const pid_t starter = getpid();
  const pid_t pid = tools::check_errno(fork(), "cannot start a process for each host");
  if (pid != 0) return {pid, std::move(in.second), std::move(out.first), std::move(err.first)};

  // In a session of its own, the command survives Ctrl-C, which it must carry to the ranks.
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != starter) _exit(EXIT_FAILURE);
  dup2(in.first.get(), STDIN_FILENO);
  dup2(out.second.get(), STDOUT_FILENO);
  dup2(err.second.get(), STDERR_FILENO);
  setrlimit(RLIMIT_NOFILE, &descriptor_limit);
  slurm::unset_srun_options();
  const int error = tools::execute(words);
  std::fprintf(stderr, "%s: %s\n", words.front().c_str(), std::strerror(error));
  _exit(tools::status_of_failed_execute(error));
}

void AgentLink::terminate() const {
  if (!wait_status_ && kill(-process_.pid, SIGTERM) != 0) kill(process_.pid, SIGTERM);
}

void AgentLink::reap() {
  if (int status = 0; !wait_status_ && waitpid(process_.pid, &status, WNOHANG) > 0) wait_status_ = status;
}

std::string AgentLink::account() {
  complaints_.read_now();
  std::string text = command_.name + ' ' + (wait_status_ ? describe_ending(*wait_status_) : "still runs");
  const char* separator = ": ";
  for (const TextLine& line : text_lines(last_complaints_.empty() ? records_.stray() : last_complaints_))
    text.append(std::exchange(separator, " / ")).append(line.text);
  return text;
}

}  // namespace redat::datrun
