#include "tools/datctl/child.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>
#include <tuple>

namespace redat::datctl {

Child::Child(const std::function<std::string()>& work, const std::function<void()>& afterwards) {
  tools::UniqueFd input;
  std::tie(answer_, input) = tools::make_pipe("cannot make a pipe");
  pid_ = tools::check_errno(fork(), "cannot start a process");
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // stock providers print their complaints
  // No exception may take the child into its parent's code.
  [&]() noexcept {
    const std::string answer = work().substr(0, PIPE_BUF);
    if (write(input.get(), answer.data(), answer.size()) >= 0 && afterwards) afterwards();
  }();
  _exit(0);
}

std::optional<std::string> Child::answer(std::chrono::duration<double> timeout) const {
  pollfd ready{answer_.get(), POLLIN, 0};
  if (poll(&ready, 1, static_cast<int>(timeout.count() * 1000)) <= 0) return std::nullopt;
  char text[PIPE_BUF];
  return std::string(text, static_cast<size_t>(std::max<ssize_t>(0, read(answer_.get(), text, sizeof text))));
}

std::string Child::cause_of_death() {
  const int status = end();
  return WIFSIGNALED(status) ? std::string("crashed: ") + strsignal(WTERMSIG(status)) : "ended the process";
}

// Returns its wait status.
int Child::end() {
  int status = 0;
  if (pid_ <= 0) return status;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

}  // namespace redat::datctl
