#include "tools/common/process.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <array>
#include <climits>
#include <fstream>
#include <stdexcept>

#include "tools/common/unique_fd.h"

// glibc 2.17 lacks it.
// NOLINTNEXTLINE(readability-redundant-declaration,readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::weak]] int pthread_setattr_default_np(const pthread_attr_t* attributes) noexcept;

namespace redat::tools {

uint64_t resident_bytes() {
  // The kernel counts this file's figures page by page; those in statm are approximate.
  std::ifstream file("/proc/self/smaps_rollup");
  if (!file) file.open("/proc/self/smaps");  // before Linux 4.14
  uint64_t total = 0, kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == "Rss:" && file >> kibibytes) total += kibibytes;
  }
  if (total == 0) throw std::runtime_error("cannot read resident memory from /proc/self/smaps");
  return total * 1024;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  check_errno(gethostname(name.data(), name.size() - 1), "gethostname");
  return name.data();
}

void raise_descriptor_limit() {
  rlimit limit{};
  check_errno(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  check_errno(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

void limit_thread_stacks() {
  constexpr std::size_t kUsual = 8 << 20;
  pthread_attr_t attributes;
  if (pthread_setattr_default_np == nullptr || pthread_attr_init(&attributes) != 0) return;
  if (pthread_attr_setstacksize(&attributes, kUsual) == 0) pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

std::string explain(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "out of memory (see ulimit -v)";
  const auto* const failure = dynamic_cast<const std::system_error*>(&error);
  std::string words = error.what();
  switch (failure != nullptr ? failure->code().value() : 0) {
    case EMFILE:
      return words + " (see ulimit -n)";
    case ENOMEM:
      return words + " (see ulimit -v)";
    case EAGAIN:  // of fork, or of std::thread, which does not say what it tried
      return (words == failure->code().message() ? "cannot start a thread: " : "") + words +
             " (see ulimit -u, -v and -s)";
    default:
      return words;
  }
}

void pin_to(std::span<const unsigned> cpus) {
  if (cpus.empty()) return;
  cpu_set_t wanted{};
  for (const unsigned cpu : cpus) CPU_SET(cpu, &wanted);
  // The kernel drops the CPUs that it cannot give, and fails only if none is left.
  cpu_set_t granted{};
  if (sched_setaffinity(0, sizeof wanted, &wanted) == 0) sched_getaffinity(0, sizeof granted, &granted);
  for (const unsigned cpu : cpus) {
    if (!CPU_ISSET(cpu, &granted))
      throw std::runtime_error("CPU " + std::to_string(cpu) + " is not available");
  }
}

int execute(std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  return errno;
}

int status_of_failed_execute(int error) { return error == ENOENT ? 127 : 126; }

}  // namespace redat::tools
