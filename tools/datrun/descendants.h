// Finds and ends everything that this process has started, however it has detached itself.
#pragma once

#include <sys/types.h>

#include <vector>

namespace redat::datrun {

// Makes orphaned descendants children of this process, so that none leaves its family.
void adopt_orphans();

struct Descendant {
  pid_t pid;
  pid_t group;
};

// Parents come before their children. Empty where /proc does not show this process.
std::vector<Descendant> descendants();

// Kills and reaps them all. Gives up after a few seconds on one that cannot be killed.
void kill_descendants();

}  // namespace redat::datrun
