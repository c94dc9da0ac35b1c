#include "tools/datrun/descendants.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <thread>

#include "tools/common/number.h"
#include "tools/common/unique_fd.h"

namespace redat::datrun {
namespace {

// The /proc of another PID namespace numbers processes differently, and would have us kill strangers.
bool proc_is_ours() {
  std::array<char, 32> target{};
  return readlink("/proc/self", target.data(), target.size() - 1) > 0 &&
         tools::to_number<pid_t>(target.data()) == getpid();
}

std::multimap<pid_t, Descendant> processes_by_parent() {
  std::multimap<pid_t, Descendant> found;
  const std::unique_ptr<DIR, int (*)(DIR*)> proc(opendir("/proc"), closedir);
  if (!proc || !proc_is_ours()) return found;
  while (const dirent* entry = readdir(proc.get())) {
    const std::optional<pid_t> pid = tools::to_number<pid_t>(entry->d_name);
    if (!pid) continue;
    const std::string path = "/proc/" + std::to_string(*pid) + "/stat";
    const tools::UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 256> bytes{};
    if (!file || read(file.get(), bytes.data(), bytes.size() - 1) <= 0) continue;
    // "pid (name) state parent group ...", and the name may hold anything.
    const std::string stat = bytes.data();
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    pid_t group = 0;
    if (fields >> state >> parent >> group) found.emplace(parent, Descendant{*pid, group});
  }
  return found;
}

// False once no child is left.
bool reap_children() {
  pid_t reaped = 0;
  while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
  return reaped == 0;
}

}  // namespace

void adopt_orphans() { tools::check_errno(prctl(PR_SET_CHILD_SUBREAPER, 1), "cannot adopt orphans"); }

std::vector<Descendant> descendants() {
  std::multimap<pid_t, Descendant> unvisited = processes_by_parent();
  std::vector<Descendant> found;
  const auto add_children = [&](pid_t parent) {
    while (auto child = unvisited.extract(parent)) found.push_back(child.mapped());
  };
  add_children(getpid());
  for (size_t next = 0; next < found.size();) add_children(found[next++].pid);
  return found;
}

void kill_descendants() {
  using std::chrono::steady_clock;
  const steady_clock::time_point deadline = steady_clock::now() + std::chrono::seconds(5);
  // A process may fork between our look and our signal; the next round finds its child.
  while (reap_children() && steady_clock::now() < deadline) {
    for (const Descendant& process : descendants()) kill(process.pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace redat::datrun
