#include "tools/datrun/remote_commands.h"

#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <numeric>

#include "tools/datrun/agent.h"
#include "tools/datrun/network.h"
#include "tools/datrun/slurm.h"

namespace redat::datrun {
namespace {

// Many hosts cannot share one terminal for their passwords, so ssh must not ask. It also must not open a
// terminal there, which would change bytes, and must notice a host that has vanished.
constexpr const char* kSsh = "ssh -T -o BatchMode=yes -o ServerAliveInterval=15";

// A login's PATH seldom has a datrun that the user built or unpacked, so this one's path comes first.
constexpr const char* kFindDatrun = R"(test -x "$0" && exec "$0" "$@"; exec datrun "$@")";

// In a form that csh and fish read as sh does.
std::string quoted(const std::string& word) {
  return "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
}

}  // namespace

std::vector<RemoteCommand> remote_commands(const Settings& settings) {
  const std::vector<Host>& hosts = settings.layout.hosts();
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  RemoteCommand srun{"srun", settings.rsh.empty() ? slurm::srun_on(hosts) : std::vector<std::string>(), {}};
  if (!srun.words.empty()) {
    srun.words.insert(srun.words.end(), {"/bin/sh", "-c", kFindDatrun, self, kAgentOption});
    srun.hosts.resize(hosts.size());
    std::iota(srun.hosts.begin(), srun.hosts.end(), 0);
    return {srun};
  }
  const std::string rsh = settings.rsh.empty() ? kSsh : settings.rsh;
  std::vector<RemoteCommand> commands;
  for (size_t index = 0; index < hosts.size(); ++index) {
    const std::string& name = hosts[index].name;
    if (is_this_host(name)) {
      commands.push_back({"the agent", {self, kAgentOption, name}, {index}});
      continue;
    }
    const std::string there = "exec /bin/sh -c " + quoted(kFindDatrun) + ' ' + quoted(self) + ' ' +
                              kAgentOption + ' ' + quoted(name);
    commands.push_back({rsh.substr(0, rsh.find(' ')),
                        {"/bin/sh", "-c", "exec " + rsh + R"( "$@")", "sh", name, there},
                        {index}});
  }
  return commands;
}

}  // namespace redat::datrun
