#include <fcntl.h>

#include <cstdio>
#include <exception>

#include "tools/common/escape.h"
#include "tools/common/fast_paths.h"
#include "tools/common/use_redat.h"
#include "tools/datrun/job.h"
#include "tools/datrun/job_key.h"

namespace redat::datrun {
namespace {

// Else a pipe could get the number of a closed standard stream, and be taken for it.
void open_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) tools::check_errno(open("/dev/null", O_RDWR), "/dev/null");
  }
}

void put_ranks_on(const std::string& adapter) {
  if (!tools::has_adapter(adapter)) {
    throw std::runtime_error("cannot open adapter '" + adapter +
                             "': there is none; `datctl doctor` lists them");
  }
  tools::use_redat(adapter, false);
}

int launch(const Settings& settings) {
  if (!settings.tree.adapter.empty()) put_ranks_on(settings.tree.adapter);
  tools::vouch_for_filters();
  std::optional<JobKey> key;
  if (settings.tree.encrypt) key.emplace(settings.tree.key);
  const Host& host = settings.layout.hosts()[settings.self];
  Keeper keeper(settings.command, host, settings.layout.ranks());
  Output output(keeper.ranks(), host.first_rank, settings.label);
  const int status = Job(settings, keeper, output).run();
  keeper.finish();
  return output.finish() || status != 0 ? status : kLauncherFailed;
}

}  // namespace
}  // namespace redat::datrun

int main(int argc, char** argv) {
  redat::tools::limit_thread_stacks();
  using namespace redat::datrun;
  try {
    open_standard_streams();
    const std::variant<Settings, int> parsed = read_command_line(argc, argv);
    const Settings* settings = std::get_if<Settings>(&parsed);
    return settings != nullptr ? launch(*settings) : std::get<int>(parsed);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "datrun: %s\n", redat::tools::escape(error.what()).c_str());
    return kLauncherFailed;
  }
}
