// Watches, and can spoil, the paths that the provider gives its queue pairs.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>

namespace redat::test {

// The latest step to RTR. Taking it clears it.
ibv_qp_attr take_last_path();
// While it is set, a path leads to a queue pair that does not exist.
inline std::atomic<bool> misdirect_paths;

}  // namespace redat::test
