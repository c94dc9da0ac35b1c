#pragma once

#include <cstddef>
#include <utility>

namespace redat::ia {

// A forked child closes every marked descriptor. Its copies would otherwise keep the parent's ports bound
// and hide the parent's death from peers. Fd marks its own; mark by hand those that a library owns.
void mark_for_fork(int fd, bool marked) noexcept;
void close_marked_in_child() noexcept;

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept : fd_(fd) { mark_for_fork(fd, true); }
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    reset();
    fd_ = std::exchange(other.fd_, -1);
    return *this;
  }
  ~Fd() { reset(); }

  // Takes the result of a call that makes a descriptor, or throws "cannot <action>" from errno.
  static Fd checked(int result, const char* action);

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset() noexcept;

 private:
  int fd_ = -1;
};

// Whether a file may reach `size` bytes: past RLIMIT_FSIZE the kernel would raise SIGXFSZ.
bool file_size_allowed(std::size_t size) noexcept;

// An eventfd that is readable between set() and clear().
class Flag {
 public:
  Flag();
  int fd() const { return fd_.get(); }
  void set();
  void clear();

 private:
  Fd fd_;
  bool set_ = false;
};

}  // namespace redat::ia
