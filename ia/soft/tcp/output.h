// The bytes that a TCP connection has accepted and not yet given to the kernel.
#pragma once

#include "ia/byte_queue.h"
#include "ia/soft/memory/placement.h"
#include "ia/soft/setup/stream.h"

namespace redat::ia::tcp {

class Output {
 public:
  bool empty() const { return plain_.empty() && sealed_.empty(); }
  std::size_t size() const { return plain_.size() + sealed_.size(); }
  // The socket was full at the last attempt.
  bool blocked() const { return blocked_; }
  // Why the socket takes nothing any more, or 0. From then on all output is dropped.
  int error() const { return error_; }

  // Positions count the bytes on the socket since the handshake. end() is where the queued output ends, and
  // is valid only if !has_unsealed(). confirmed() is how far the peer's kernel has acknowledged.
  bool has_unsealed(const soft::Stream& stream) const {
    return stream.records() != nullptr && !plain_.empty();
  }
  std::uint64_t end() const { return error_ == 0 ? sent_ + size() : UINT64_MAX; }
  std::uint64_t confirmed(const soft::Stream& stream) const {
    return sent_ - std::min<std::uint64_t>(sent_, stream.unacknowledged());
  }

  // Whether append() would need no memory.
  bool has_room(std::size_t size) const { return plain_.has_room(size); }
  std::byte* append(std::size_t size) { return plain_.append(size); }

  // Sends what is buffered, then `size` bytes straight from the payload. What the socket does not take is
  // copied, so that no half-sent frame depends on the application's memory.
  void send(const soft::Stream& stream, soft::Cursor& payload, std::size_t size, int flags = 0);
  void send(const soft::Stream& stream, int flags = 0) {
    soft::Cursor none;
    send(stream, none, 0, flags);
  }

  // Gives back buffers that have grown large.
  void shrink() {
    plain_.shrink();
    sealed_.shrink();
  }

 private:
  void give_up(const soft::Stream& stream, int error);
  void send_sealed(const soft::Stream& stream, soft::Cursor& payload, std::size_t size, int flags);

  ByteQueue plain_;
  ByteQueue sealed_;  // on a secured stream, all of it goes through here
  std::uint64_t sent_ = 0;
  bool blocked_ = false;
  int error_ = 0;
};

}  // namespace redat::ia::tcp
