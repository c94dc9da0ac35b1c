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

// Whether it is redat-auto, with or without a choice of address.
inline bool is_automatic(const std::string& adapter) { return adapter.starts_with("redat-auto"); }

enum class Role {
  alone,    // the whole job runs here
  joiner,   // the user starts a datrun on each host, with a token
  starter,  // it starts a datrun on each host, and has no ranks itself
  started,  // by a starter
};

struct Settings {
  std::vector<std::string> command;
  Layout layout;
  Role role;
  size_t self;  // this host's index
  bool label;
  bool bind_to_cores;
  std::chrono::seconds grace;
  std::string rsh;  // the user's stand-in for ssh; may be empty
  TreeSettings tree;
  bool for_terminal = false;  // a starter shows the output on one
};

// The settings, or the status to exit with after help or a complaint has been printed. `words` follow the
// program's own name.
std::variant<Settings, int> read_command_line(std::vector<std::string> words);

// The words with which a host, given its --index, joins the job of a starter.
std::vector<std::string> command_line_to_join(const Settings& settings);

}  // namespace redat::datrun
