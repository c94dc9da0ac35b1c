// An agent is what the starter runs on each host. It forks an ordinary datrun, which joins the tree, and
// carries that one's streams, signals and status over its own standard input and output. When its input ends,
// the starter is gone, and the agent kills everything.
#pragma once

#include <string>

namespace redat::datrun {

inline constexpr const char* kAgentOption = "--agent";

// `name` is this host's in the job. Under srun, which gives all its tasks the same words, it is empty.
int run_agent(const std::string& name);

}  // namespace redat::datrun
