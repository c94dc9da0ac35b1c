#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "ia/os/error.h"

namespace redat::ia {

// A forked child closes every marked descriptor. Its copies would otherwise keep the parent's ports bound
// and hide the parent's death from peers. Fd marks its own; mark by hand those that a library owns.
void mark_for_fork(int fd, bool marked) noexcept;
void close_marked_in_child() noexcept;

// While it lives, no new descriptor is 0, 1 or 2, where a daemon that has closed those would print into it.
// It fills the gaps with descriptors that fail every read and write, as closed ones do.
class StandardStreamGuard {
 public:
  StandardStreamGuard() noexcept;
  StandardStreamGuard(const StandardStreamGuard&) = delete;
  ~StandardStreamGuard();  // leaves errno alone

 private:
  std::array<bool, 3> filled_{};
};

// Never 0, 1 or 2.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept;
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    reset();
    fd_ = std::exchange(other.fd_, -1);
    return *this;
  }
  ~Fd() { reset(); }

  // Calls a function that makes a descriptor. After a failure the result is empty, and errno says why.
  template <typename Function, typename... Arguments>
  static Fd attempt(Function function, Arguments... arguments) {
    const StandardStreamGuard guard;
    return Fd(function(arguments...));
  }
  // The same, but a failure throws "cannot <action>".
  template <typename Function, typename... Arguments>
  static Fd make(const char* action, Function function, Arguments... arguments) {
    Fd made = attempt(function, arguments...);
    check_errno(made.get(), action);
    return made;
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset() noexcept;

 private:
  int fd_ = -1;
};

// Whether a file may reach `size` bytes: past RLIMIT_FSIZE the kernel would raise SIGXFSZ.
bool file_size_allowed(std::size_t size) noexcept;

// An eventfd that is readable between set() and clear().
class EventFd {
 public:
  EventFd();
  int fd() const { return fd_.get(); }
  void set();
  void clear();

 private:
  Fd fd_;
  bool set_ = false;
};

}  // namespace redat::ia
