// The bytes that a TCP connection has accepted and not yet given to the kernel.
#pragma once

#include <list>
#include <memory>

#include "ia/emulation/placement.h"
#include "ia/engine.h"

namespace redat::ia::tcp {

class Output {
 public:
  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  // The socket was full at the last attempt.
  bool blocked() const { return blocked_; }
  // Why the socket takes nothing any more, or 0. From then on all output is dropped.
  int error() const { return error_; }

  std::byte* append(std::size_t size) {
    if (end_ + size > capacity_) grow(size);
    return &bytes_[std::exchange(end_, end_ + size)];
  }

  // Sends what is buffered, then `size` bytes straight from the payload. What the socket does not take is
  // copied, so that no half-sent frame depends on the application's memory.
  void send(int socket, emulation::Cursor& payload, std::size_t size);
  void send(int socket) {
    emulation::Cursor none;
    send(socket, none, 0);
  }

  // Gives back a buffer that has grown large.
  void shrink();

 private:
  void give_up(int socket, int error);
  void grow(std::size_t extra);

  std::unique_ptr<std::byte[]> bytes_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool blocked_ = false;
  int error_ = 0;
};

// Closed connections whose last frames are still on their way, so that a slow peer sees a disconnect and not
// a reset.
class Farewells {
 public:
  explicit Farewells(Engine& engine) : engine_(engine) {}

  // Takes the socket only if something is unsent.
  void see_off(Fd& socket, Output& output) noexcept;

 private:
  struct Farewell {
    explicit Farewell(Engine& engine) : watch(engine), deadline(engine) {}
    Fd socket;
    Output output;
    Watch watch;
    Timer deadline;
  };

  Engine& engine_;
  std::list<Farewell> all_;
};

}  // namespace redat::ia::tcp
