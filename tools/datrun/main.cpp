#include <fcntl.h>

#include <cstdio>
#include <exception>

#include "tools/common/escape.h"
#include "tools/common/process.h"
#include "tools/datrun/agent.h"
#include "tools/datrun/host_part.h"
#include "tools/datrun/starter.h"

namespace redat::datrun {
namespace {

// Else a pipe could get the number of a closed standard stream, and be taken for it.
void open_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) tools::check_errno(open("/dev/null", O_RDWR), "/dev/null");
  }
}

int run(const std::vector<std::string>& words) {
  open_standard_streams();
  if (!words.empty() && words[0] == kAgentOption) return run_agent(words.size() > 1 ? words[1] : "");
  const std::variant<Settings, int> parsed = read_command_line(words);
  const Settings* settings = std::get_if<Settings>(&parsed);
  if (settings == nullptr) return std::get<int>(parsed);
  return settings->role == Role::starter ? Starter(*settings).run() : run_host_part(*settings).status;
}

}  // namespace
}  // namespace redat::datrun

int main(int argc, char** argv) {
  redat::tools::limit_thread_stacks();
  try {
    return redat::datrun::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "datrun: %s\n", redat::tools::escape(error.what()).c_str());
    return redat::datrun::kLauncherFailed;
  }
}
