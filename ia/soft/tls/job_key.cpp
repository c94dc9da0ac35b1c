#include "ia/soft/tls/job_key.h"

#include <unistd.h>

#include <array>
#include <string_view>

#include "ia/os/proc.h"

namespace redat::ia::tls {
namespace {

bool is_job_key(const std::string& descriptor) {
  std::array<char, 64> target{};
  return readlink(descriptor.c_str(), target.data(), target.size() - 1) > 0 &&
         std::string_view(target.data()).find(kJobKeyName) != std::string_view::npos;
}

}  // namespace

std::string within_reach(const std::string& path) {
  const std::size_t descriptor = path.find("/fd/");
  if (!path.starts_with("/proc/") || descriptor == std::string::npos || is_job_key(path)) return path;
  for (const pid_t process : lineage(getpid())) {
    std::string inherited = "/proc/" + std::to_string(process) + path.substr(descriptor);
    if (is_job_key(inherited)) return inherited;
  }
  return path;
}

}  // namespace redat::ia::tls
