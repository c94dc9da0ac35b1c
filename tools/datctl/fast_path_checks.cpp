#include "tools/datctl/fast_path_checks.h"

#include <sys/uio.h>

#include <cstdlib>
#include <cstring>

#include "tools/datctl/child.h"

namespace redat::datctl {
namespace {

// The errno with which one process is refused a sibling's memory, or 0.
int cross_memory_error() {
  // Two ranks of a job are siblings, and Yama lets a parent do more than a sibling may.
  long word = 0;
  const Child target([] { return std::to_string(pause()); });
  const Child reader([&] {
    long copy = 0;
    const iovec to{&copy, sizeof copy};
    const iovec from{&word, sizeof word};
    return std::to_string(process_vm_readv(target.pid(), &to, 1, &from, 1, 0) < 0 ? errno : 0);
  });
  const std::string answer = reader.answer(std::chrono::seconds(30)).value_or("");
  return answer.empty() ? EPERM : std::stoi(answer);  // a seccomp filter may kill the caller
}

Finding check_cross_memory() {
  const std::string subject = "cross-memory attach";
  const std::string effect = ", so shm copies large messages twice";
  if (const char* const value = std::getenv("REDAT_SHM_CMA");
      value != nullptr && std::strcmp(value, "off") == 0) {
    return {Verdict::warning, subject, "REDAT_SHM_CMA is off" + effect, "unset REDAT_SHM_CMA"};
  }
  const int error = cross_memory_error();
  if (error == 0) return {Verdict::ok, subject, "allowed", ""};
  return {Verdict::warning, subject, "refused (" + std::string(std::strerror(error)) + ')' + effect,
          "sysctl kernel.yama.ptrace_scope=0; in a container, allow process_vm_readv and process_vm_writev"};
}

}  // namespace

void check_fast_paths(Findings& findings) { findings.push_back(check_cross_memory()); }

}  // namespace redat::datctl
