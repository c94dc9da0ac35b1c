#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "tools/compare/pair.h"

namespace redat::compare {

using tools::UniqueFd;

inline UniqueFd tcp_socket(int flags) {
  UniqueFd made(check_errno(socket(AF_INET, SOCK_STREAM | flags, 0), "socket"));
  const int on = 1;
  check_errno(setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  // As redat does on loopback.
  check_errno(setsockopt(made.get(), IPPROTO_TCP, TCP_CONGESTION, "reno", 4), "setsockopt");
  return made;
}

class Loopback {
 public:
  // Accepted sockets inherit TCP_NODELAY.
  explicit Loopback(int flags) : listener_(tcp_socket(flags)), flags_(flags) {
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t length = sizeof address_;
    check_errno(bind(listener(), address(), length), "bind");
    check_errno(getsockname(listener(), address(), &length), "getsockname");
    check_errno(listen(listener(), SOMAXCONN), "listen");
  }

  int listener() const { return listener_.get(); }
  UniqueFd dial() {
    UniqueFd made = tcp_socket(flags_);
    if (connect(made.get(), address(), sizeof address_) < 0 && errno != EINPROGRESS)
      check_errno(-1, "connect");
    return made;
  }
  // Empty if none is waiting.
  UniqueFd answer() const {
    const int fd = accept4(listener(), nullptr, nullptr, flags_);
    return fd < 0 && errno == EAGAIN ? UniqueFd() : UniqueFd(check_errno(fd, "accept"));
  }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  UniqueFd listener_;
  int flags_;
  sockaddr_in address_{};
};

}  // namespace redat::compare
