// Tells the programs that a launcher starts, through its environment, which fast paths they may take.
#pragma once

#include <sys/types.h>

#include <vector>

namespace redat::tools {

// Vouches for the calls that this process's seccomp filters do not kill for. It forks if there is a filter.
void vouch_for_filters();

// Under Yama, two programs that one of these processes started may open their memory to its descendants.
void name_launchers(const std::vector<pid_t>& nearest_first);

// For a process that is about to become a program: the launcher whose rank it is, or else itself; and then
// that one's ancestors in this session, such as a script that starts a server and a client.
std::vector<pid_t> own_launchers();

}  // namespace redat::tools
