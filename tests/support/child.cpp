#include "tests/support/child.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace redat::test {
namespace {

int await_status(pid_t pid, const std::string& name, Where where) {
  int status = 0;
  const auto deadline = Clock::now() + 2 * kPatience;
  while (require_system(waitpid(pid, &status, WNOHANG), "waitpid", where) == 0) {
    if (Clock::now() > deadline) {
      kill(pid, SIGKILL);
      waitpid(pid, nullptr, 0);
      fail("did not exit: " + name, where);
    }
    std::this_thread::sleep_for(1ms);
  }
  return status;
}

}  // namespace

void expect_clean_exit(pid_t pid, Where where) {
  const int status = await_status(pid, "the other process", where);
  if (WIFSIGNALED(status))
    fail("the other process died of signal " + std::to_string(WTERMSIG(status)), where);
  if (status != 0) fail("the other process exited with " + std::to_string(WEXITSTATUS(status)), where);
}

bool shell_succeeds(const std::string& commands, Where where) {
  const std::string script = "set -e; PATH=$PATH:/usr/sbin:/sbin; " + commands;
  const char* arguments[] = {"sh", "-c", script.c_str(), nullptr};
  pid_t pid = 0;
  REQUIRE(posix_spawnp(&pid, "sh", nullptr, nullptr, const_cast<char**>(arguments), environ) == 0);
  return await_status(pid, commands, where) == 0;
}

void run_shell(const std::string& commands, Where where) {
  if (!shell_succeeds(commands, where)) fail("failed: " + commands, where);
}

}  // namespace redat::test
