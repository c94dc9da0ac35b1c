#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tools/datrun/settings.h"

namespace redat::datrun {

// A command that starts the agents of some hosts.
struct RemoteCommand {
  std::string name;  // for messages, such as "ssh"
  std::vector<std::string> words;
  std::vector<size_t> hosts;
};

// One srun for all hosts; or else one ssh for each, except that this host needs none.
std::vector<RemoteCommand> remote_commands(const Settings& settings);

}  // namespace redat::datrun
