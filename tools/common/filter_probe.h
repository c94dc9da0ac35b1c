// Finds out whether this process's seccomp filters kill for the calls that ia/os/sandbox.h guards.
#pragma once

#include <vector>

namespace redat::tools {

struct ProbedCalls {
  const char* setting;  // the variable that switches them
  bool harmless;        // the filters allow or refuse them, and do not kill
};

// Makes each kind of call in a throw-away process. Only for a process with one thread.
std::vector<ProbedCalls> probe_optional_calls();

}  // namespace redat::tools
