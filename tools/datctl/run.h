#pragma once

#include <string>
#include <vector>

namespace redat::datctl {

struct RunOptions {
  std::string adapter;
  bool preload = false;
  std::vector<std::string> command;
};

// Becomes the command, on the redat that datctl itself uses. Returns an exit code only if it cannot.
int run(RunOptions options);

}  // namespace redat::datctl
