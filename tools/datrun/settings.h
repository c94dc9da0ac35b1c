#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include "conf/key_file.h"
#include "tools/datrun/layout.h"

namespace redat::datrun {

// The status with which datrun reports a failure of its own, or of the tree.
constexpr int kLauncherFailed = 1;
constexpr int kBadUsage = 2;

struct TreeSettings {
  conf::SharedKey key{};  // from the token
  std::string adapter;    // the ranks' too; may be empty
  size_t port = 0;
  std::chrono::seconds join_timeout{};
  bool encrypt = false;
};

struct Settings {
  std::vector<std::string> command;
  Layout layout;
  size_t self;  // this host's index
  bool label;
  std::chrono::seconds grace;
  TreeSettings tree;
};

// The settings, or the status to exit with after help or a complaint has been printed.
std::variant<Settings, int> read_command_line(int argc, char** argv);

}  // namespace redat::datrun
