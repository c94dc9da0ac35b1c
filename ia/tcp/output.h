// The bytes that a TCP connection has accepted and not yet given to the kernel.
#pragma once

#include <memory>

#include "ia/emulation/placement.h"
#include "ia/emulation/stream.h"

namespace redat::ia::tcp {

class Output {
 public:
  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  // The socket was full at the last attempt.
  bool blocked() const { return blocked_; }
  // Why the socket takes nothing any more, or 0. From then on all output is dropped.
  int error() const { return error_; }

  // Whether append() would need no memory.
  bool has_room(std::size_t size) const { return end_ + size <= capacity_; }
  std::byte* append(std::size_t size) {
    if (!has_room(size)) grow(size);
    return &bytes_[std::exchange(end_, end_ + size)];
  }

  // Sends what is buffered, then `size` bytes straight from the payload. What the socket does not take is
  // copied, so that no half-sent frame depends on the application's memory.
  void send(const emulation::Stream& stream, emulation::Cursor& payload, std::size_t size);
  void send(const emulation::Stream& stream) {
    emulation::Cursor none;
    send(stream, none, 0);
  }

  // Gives back a buffer that has grown large.
  void shrink();

 private:
  void give_up(const emulation::Stream& stream, int error);
  void grow(std::size_t extra);

  std::unique_ptr<std::byte[]> bytes_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool blocked_ = false;
  int error_ = 0;
};

}  // namespace redat::ia::tcp
