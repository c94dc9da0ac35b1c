#include "tools/common/process.h"

#include <sys/resource.h>

#include <fstream>
#include <stdexcept>
#include <string>

#include "tools/common/unique_fd.h"

namespace redat::tools {

uint64_t resident_bytes() {
  // The kernel counts this file's figures page by page; those in statm are approximate.
  std::ifstream file("/proc/self/smaps_rollup");
  uint64_t kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == "Rss:" && file >> kibibytes) return kibibytes * 1024;
  }
  throw std::runtime_error("cannot read resident memory from /proc/self/smaps_rollup");
}

void raise_descriptor_limit() {
  rlimit limit{};
  check_errno(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  check_errno(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

}  // namespace redat::tools
