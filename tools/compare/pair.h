#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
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
  static constexpr unsigned kDeadlineSeconds = 120;

  pid_t peer_;
  bool client_ = false;
};

}  // namespace redat::compare
