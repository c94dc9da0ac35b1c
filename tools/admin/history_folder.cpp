#include "tools/admin/history_folder.h"

#include <cstdlib>
#include <filesystem>

#include "state/folder.h"
#include "tools/common/process.h"

namespace redat::admin {

std::string history_folder(bool of_whole_host) {
  const auto variable = [](const char* name) -> std::string {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  if (const std::string chosen = variable(kHistoryVariable); !chosen.empty())
    return chosen == "off" ? "" : chosen;
  if (of_whole_host) return "/var/lib/redat";
  std::string state = variable("XDG_STATE_HOME");
  if (!state.starts_with('/')) {
    state = variable("HOME");
    if (!state.starts_with('/')) return "";
    state += "/.local/state";
  }
  return state + "/redat/" + tools::host_name();  // a cluster's hosts share the home
}

ia::Fd find_history_folder(const std::string& path, bool any_owner) {
  // A site may link the folder to a larger disk.
  std::error_code error;
  const std::string target = std::filesystem::canonical(path, error);
  return state::find_guarded_folder("the history folder", error ? path : target, any_owner);
}

std::string growing_history_file(const std::string& users_folder) {
  return (users_folder + '/').append(kHistoryStem).append(kHistorySuffix);
}

}  // namespace redat::admin
