#include "ia/os/proc.h"

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "ia/os/cancellation.h"
#include "ia/os/fd.h"

namespace redat::ia {

std::optional<std::string> read_file(const std::string& path, int folder) {
  const Uncancellable held;
  const Fd file = Fd::attempt(openat, folder, path.c_str(), O_RDONLY | O_CLOEXEC);
  if (!file) return {};
  std::string text;
  for (std::array<char, 4096> block;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()));
    if (count < 0) return {};
    if (count == 0) return text;
    text.append(block.data(), static_cast<std::size_t>(count));
  }
}

std::optional<std::vector<std::string>> names_in(const std::string& path, int folder, size_t most) {
  const Uncancellable held;
  const Fd listing = Fd::attempt(openat, folder, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (!listing) return {};
  std::vector<std::string> names;
  alignas(dirent64) std::array<char, 4096> block;
  while (const ssize_t count = syscall(SYS_getdents64, listing.get(), block.data(), block.size())) {
    if (count < 0) return {};
    for (const char* next = block.data(); next < block.data() + count;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(next);
      if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
      next += entry->d_reclen;
    }
    if (names.size() > most) {
      errno = E2BIG;
      return {};
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

char thread_state(pid_t process, pid_t thread) {
  const auto line =
      read_file("/proc/" + std::to_string(process) + "/task/" + std::to_string(thread) + "/stat");
  // The thread's name comes before it, and may hold anything.
  const std::size_t name_end = line ? line->rfind(") ") : std::string::npos;
  return name_end != std::string::npos ? (*line)[name_end + 2] : '\0';
}

int runnable_threads_per_cpu() {
  // "0.10 0.20 0.30 runnable/all last_pid"
  const std::string line = read_file("/proc/loadavg").value_or("");
  const long runnable = std::strtol(line.c_str() + (line.rfind(' ', line.find('/')) + 1), nullptr, 10);
  return static_cast<int>(runnable / std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
}

std::vector<pid_t> lineage(pid_t process) {
  std::vector<pid_t> found;
  // A number that is used again during the walk could close a circle.
  while (process > 0 && std::find(found.begin(), found.end(), process) == found.end()) {
    found.push_back(process);
    // "pid (name) state parent ..."
    const std::string line = read_file("/proc/" + std::to_string(process) + "/stat").value_or("");
    const std::size_t name_end = line.rfind(") ");
    if (name_end == std::string::npos) break;
    process = static_cast<pid_t>(std::strtol(line.c_str() + name_end + 3, nullptr, 10));
  }
  return found;
}

}  // namespace redat::ia
