// A connected, non-blocking stream socket. Every byte of a software connection that crosses one goes through
// here. No call raises SIGPIPE or is a cancellation point.
#pragma once

#include <sys/uio.h>

#include <cerrno>
#include <cstddef>
#include <span>

#include "ia/fd.h"

namespace redat::ia::emulation {

class Stream {
 public:
  // Of a receive, 0 bytes with no error is the end of the stream.
  struct Result {
    std::size_t bytes = 0;
    int error = 0;

    bool would_block() const { return error == EAGAIN; }
  };

  Stream() = default;
  explicit Stream(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  explicit operator bool() const { return static_cast<bool>(socket_); }

  Result send(std::span<const std::byte> bytes) const;
  Result receive(std::span<std::byte> bytes) const;
  // On a Unix socket, a descriptor can go along.
  Result send(std::span<const iovec> parts, const Fd& passed = {}) const;
  Result receive(std::span<const iovec> parts, Fd* passed = nullptr) const;
  // False at the end of the stream.
  bool discard_input() const;

  // What the kernel has taken and the peer's has not yet confirmed, and the part of that which has not left.
  std::size_t unacknowledged() const;
  std::size_t unsent() const;
  bool peer_has_closed() const;

  void end_output() const;
  // The peer, and our own next receive, see the end of the stream.
  void abort() const;
  void close() noexcept { socket_.reset(); }

 private:
  Fd socket_;
};

}  // namespace redat::ia::emulation
