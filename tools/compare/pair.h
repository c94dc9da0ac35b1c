#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <new>
#include <stdexcept>

#include "tools/common/process.h"
#include "tools/common/unique_fd.h"

namespace redat::compare {

using tools::check_errno;

// An object that a later fork shares. It lasts for the process.
template <typename T>
T& make_shared_with_child() {
  void* page = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check_errno(page == MAP_FAILED ? -1 : 0, "mmap");
  return *new (page) T;
}

// Forks, and pins each of the two processes. The alarm ends one whose peer has failed.
class Pair {
 public:
  static constexpr unsigned kDeadlineSeconds = 120;

  explicit Pair(std::array<unsigned, 2> cpus) : peer_(getpid()) {
    const pid_t child = check_errno(fork(), "fork");
    client_ = child != 0;
    if (client_) {
      peer_ = child;
      prctl(PR_SET_PTRACER, child);  // Lets the child write here under Yama, and fails where there is none.
    } else {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    alarm(kDeadlineSeconds);
    tools::pin_to({&cpus.at(client_ ? 0 : 1), 1});
  }

  bool client() const { return client_; }
  pid_t peer() const { return peer_; }

  // Only the client returns.
  double finish(double result) const {
    if (!client_) _exit(0);
    int status = 0;
    check_errno(waitpid(peer_, &status, 0), "waitpid");
    if (status != 0) throw std::runtime_error("the server failed");
    return result;
  }

 private:
  pid_t peer_;
  bool client_ = false;
};

// The main() of a program that takes so many words, and then two CPUs.
int run_program(int argc, char** argv, int words, const char* usage, const auto& body) {
  if (argc != words + 3) {
    std::fprintf(stderr, "usage: %s %s CPU CPU\n", program_invocation_short_name, usage);
    return 2;
  }
  try {
    const auto cpu = [&](int index) { return static_cast<unsigned>(std::stoul(argv[words + index])); };
    return body({cpu(1), cpu(2)});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, error.what());
    return 1;
  }
}

}  // namespace redat::compare
