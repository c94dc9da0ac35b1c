#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace redat::tools {

// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    reset(std::exchange(other.fd_, -1));
    return *this;
  }
  ~UniqueFd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset(int fd = -1) {
    if (fd_ >= 0) ::close(fd_);
    fd_ = fd;
  }

 private:
  int fd_ = -1;
};

// Passes on a system call's result; throws "`what`: the reason in errno" if it is negative.
template <typename Result>
Result check_errno(Result result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

using FdPair = std::pair<UniqueFd, UniqueFd>;

// Two joined Unix sockets, which close on exec. Throws as check_errno() does.
inline FdPair make_socket_pair(int type, const char* what) {
  int ends[2];
  check_errno(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends), what);
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

// The same for a pipe: its reading end, then its writing end.
inline FdPair make_pipe(const char* what) {
  int ends[2];
  check_errno(pipe2(ends, O_CLOEXEC), what);
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

}  // namespace redat::tools
