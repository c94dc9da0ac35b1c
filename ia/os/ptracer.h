// Under Yama's ptrace_scope 1, a process's memory is open only to its ancestors, and to the one process that
// it names as its ptracer, with that one's descendants. A fork does not pass the name on.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "ia/os/sandbox.h"

namespace redat::ia {

// From a launcher: the pids, nearest first and with commas between them, that its programs may name.
inline constexpr const char* kLaunchersVariable = "REDAT_LAUNCHERS";

// Whether Yama is in that scope.
bool yama_needs_ptracer();

class Ptracer {
 public:
  Ptracer();

  // Lets the peer use cross-memory attach on this process, by naming the nearest launcher that started both.
  // If there is none, REDAT_FAST_PATHS=on names anybody, and otherwise nothing changes.
  void admit(pid_t peer) const;

 private:
  std::vector<pid_t> launchers_;
  bool anybody_ = false;
  std::optional<OptionalCalls> calls_;  // empty if there is nothing to do
};

}  // namespace redat::ia
