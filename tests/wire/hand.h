// A peer that a test drives by hand, byte by byte, on loopback. Every wait has a deadline.
#pragma once

#include <unistd.h>

#include <span>

#include "ia/soft/protocol/wire.h"
#include "ia/soft/shm/ring.h"
#include "tests/support/target.h"

namespace redat::test {

namespace wire = ia::wire;
using Bytes = std::span<const std::byte>;

enum class Medium { tcp, shm };

// Indexes into the shared memory's sides and rings. A hand is the active side.
constexpr size_t kPassive = 0, kActive = 1;

template <typename T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

class Socket {
 public:
  // shm finds a listener under its user's number, which `user` gives.
  static Socket to(Medium medium, uint16_t port, uid_t user = geteuid());
  static Socket listening(Medium medium, uint16_t port, uid_t user = geteuid());
  static Socket udp_to(uint16_t port);

  Socket accept() const;
  // `passed` goes along unless it is -1.
  void put(Bytes bytes, int passed = -1) const;
  // Returns the descriptor that came along, if any.
  Descriptor get(std::span<std::byte> bytes) const;
  wire::Greeting get_greeting(Descriptor* passed = nullptr) const;
  // Reads until the other end closes, and returns how many bytes came first.
  size_t drain() const;
  int fd() const { return fd_.get(); }

 private:
  explicit Socket(long fd);
  Descriptor fd_;
};

// One end of an established connection.
class Hand {
 public:
  struct Received {
    wire::Frame frame;
    std::vector<std::byte> payload;
  };

  // Reads the accept that answers the request already sent on the socket, and completes the handshake.
  Hand(Medium medium, Socket socket);

  // The head goes as it is, whatever the payload's size. Waits for room.
  void put(const wire::Head& head, Bytes payload = {});
  Received get();
  // Skips acknowledgements.
  Received get(wire::Type expected);
  // Returns the status of the bye.
  uint16_t await_bye();

  ia::shm::Layout& shared() const { return *shared_; }
  void ring_doorbell() const;
  void hang_up() const;

 private:
  struct Unmap {
    void operator()(ia::shm::Layout* layout) const;
  };

  Socket socket_;
  std::unique_ptr<ia::shm::Layout, Unmap> shared_;  // null on TCP
  std::vector<std::byte> frame_;                    // reused, since a sanitizer keeps freed memory resident
  ia::shm::RingWriter writer_;
  ia::shm::RingReader reader_;
};

// A frame that holds a whole request of `size` bytes, and asks for its acknowledgement.
wire::Head head_of(wire::Type type, uint32_t size = 0, wire::Target target = {});

}  // namespace redat::test
