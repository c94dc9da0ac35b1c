#include "tools/common/fast_paths.h"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "ia/os/proc.h"
#include "ia/os/ptracer.h"
#include "ia/os/sandbox.h"
#include "state/job.h"
#include "tools/common/filter_probe.h"

namespace redat::tools {
namespace {

// The entries of this process's environment that give its rank, each between null bytes.
std::vector<std::string> rank_entries() {
  std::vector<std::string> entries;
  for (const char* const name : state::kRankVariables) {
    if (const char* const value = std::getenv(name))
      entries.push_back('\0' + std::string(name) + '=' + value + '\0');
  }
  return entries;
}

bool started_with(pid_t process, const std::vector<std::string>& entries) {
  const std::string environment =
      '\0' + ia::read_file("/proc/" + std::to_string(process) + "/environ").value_or("");
  return std::ranges::all_of(
      entries, [&](const std::string& entry) { return environment.find(entry) != std::string::npos; });
}

}  // namespace

void vouch_for_filters() {
  unsetenv(ia::kProbedVariable);  // an outer launcher's, perhaps from another host
  const char* const wanted = std::getenv(ia::kFastPathsVariable);
  const int count = ia::thread_filters().count;
  if (count == 0 || (wanted != nullptr && strcasecmp(wanted, "off") == 0)) return;
  std::string finding = std::to_string(count) + ',';
  for (const auto& [setting, harmless] : probe_optional_calls()) {
    if (harmless) finding.append(setting).append(",");
  }
  setenv(ia::kProbedVariable, finding.c_str(), 1);
}

void name_launchers(const std::vector<pid_t>& nearest_first) {
  std::string list;
  for (const pid_t launcher : nearest_first)
    list.append(list.empty() ? "" : ",").append(std::to_string(launcher));
  setenv(ia::kLaunchersVariable, list.c_str(), 1);
}

std::vector<pid_t> own_launchers() {
  const std::vector<pid_t> family = ia::lineage(getpid());
  const std::vector<std::string> rank = rank_entries();
  // An ancestor that has this rank is only a wrapper. Naming it would shut the other ranks out.
  const auto is_wrapper = [&](pid_t process) { return !rank.empty() && started_with(process, rank); };
  const auto first = std::ranges::find_if_not(family, is_wrapper);
  if (first == family.end()) return {};
  const auto in_session = [session = getsid(0)](pid_t process) { return getsid(process) == session; };
  return {first, std::find_if_not(first + 1, family.end(), in_session)};
}

}  // namespace redat::tools
