#include "tests/wire/hand.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "tests/support/check.h"

namespace redat::test {
namespace {

class Name {
 public:
  Name(Medium medium, uint16_t port, uid_t user) {
    if (medium == Medium::tcp) {
      const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
      std::memcpy(&storage_, &address, size = sizeof address);
    } else {
      const std::string name = "redat/" + std::to_string(user) + "/127.0.0.1:" + std::to_string(port);
      storage_.sun_family = AF_UNIX;
      size = offsetof(sockaddr_un, sun_path) + 1 + name.copy(&storage_.sun_path[1], name.size());
    }
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  int open(int type) const { return socket(storage_.sun_family, type | SOCK_CLOEXEC, 0); }

  socklen_t size = 0;

 private:
  sockaddr_un storage_{};
};

struct Message : msghdr {
  Message(const void* data, size_t size) : msghdr{}, part{const_cast<void*>(data), size} {
    msg_iov = &part;
    msg_iovlen = 1;
    msg_control = control.data();
    msg_controllen = control.size();
  }
  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

}  // namespace

Socket::Socket(long fd) : fd_(static_cast<int>(require_system(fd, "making a socket"))) {
  const timeval limit{kPatience.count(), 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    require_system(setsockopt(fd_.get(), SOL_SOCKET, option, &limit, sizeof limit), "setsockopt");
}

Socket Socket::to(Medium medium, uint16_t port, uid_t user) {
  const Name name(medium, port, user);
  Socket made(name.open(SOCK_STREAM));
  require_system(connect(made.fd(), name.get(), name.size), "connect");
  return made;
}

Socket Socket::listening(Medium medium, uint16_t port, uid_t user) {
  const Name name(medium, port, user);
  Socket made(name.open(SOCK_STREAM));
  require_system(bind(made.fd(), name.get(), name.size), "bind");
  require_system(listen(made.fd(), 1), "listen");
  return made;
}

Socket Socket::udp_to(uint16_t port) {
  const Name name(Medium::tcp, port, 0);
  Socket made(name.open(SOCK_DGRAM));
  require_system(connect(made.fd(), name.get(), name.size), "connect");
  return made;
}

Socket Socket::accept() const { return Socket(accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC)); }

void Socket::put(Bytes bytes, int passed) const {
  Message message(bytes.data(), bytes.size());
  cmsghdr* const header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &passed, sizeof passed);
  if (passed < 0) message.msg_controllen = 0;
  REQUIRE(std::cmp_equal(require_system(sendmsg(fd(), &message, MSG_NOSIGNAL), "sendmsg"), bytes.size()));
}

Descriptor Socket::get(std::span<std::byte> bytes) const {
  Message message(bytes.data(), bytes.size());
  const long count = require_system(recvmsg(fd(), &message, MSG_WAITALL | MSG_CMSG_CLOEXEC), "recvmsg");
  int passed = -1;
  if (const cmsghdr* const header = CMSG_FIRSTHDR(&message))
    std::memcpy(&passed, CMSG_DATA(header), sizeof passed);
  Descriptor result(passed);
  require(std::cmp_equal(count, bytes.size()), "the bytes arrive before the connection ends");
  return result;
}

wire::Greeting Socket::get_greeting(Descriptor* passed) const {
  wire::Greeting greeting;
  Descriptor came = get(std::as_writable_bytes(std::span(&greeting, 1)));
  if (passed != nullptr) *passed = std::move(came);
  return greeting;
}

size_t Socket::drain() const {
  std::array<char, 4096> ignored{};
  for (size_t total = 0;;) {
    const ssize_t count = recv(fd(), ignored.data(), ignored.size(), 0);
    if (count == 0 || (count < 0 && errno == ECONNRESET)) return total;
    total += require_system(count, "waiting for the other end to close");
  }
}

void Hand::Unmap::operator()(ia::shm::Layout* layout) const { munmap(layout, sizeof *layout); }

Hand::Hand(Medium medium, Socket socket) : socket_(std::move(socket)) {
  Descriptor file;
  REQUIRE(socket_.get_greeting(&file).kind == wire::Kind::accept);
  if (medium == Medium::shm) {
    void* const memory = mmap(nullptr, sizeof *shared_, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    REQUIRE(memory != MAP_FAILED);
    shared_.reset(static_cast<ia::shm::Layout*>(memory));
    writer_.attach(shared_->rings[kActive].data(), shared_->salt, shared_->sides[kPassive].consumed);
    reader_.attach(shared_->rings[kPassive].data(), shared_->salt, shared_->sides[kActive].consumed);
    shared_->sides[kActive].refuses_cma = 1;
  }
  socket_.put(bytes_of(wire::kReady));
}

void Hand::put(const wire::Head& head, Bytes payload) {
  const size_t head_size = wire::head_size(head.frame);
  frame_.resize(head_size + payload.size());
  std::memcpy(frame_.data(), &head, head_size);
  std::ranges::copy(payload, frame_.data() + head_size);
  if (!shared_) return socket_.put(frame_);
  eventually("the ring has room", [&] {
    const bool written = writer_.write(head_size, payload.size(), true, [&](std::byte* to, std::byte* body) {
      std::memcpy(to, &head, head_size);
      std::ranges::copy(payload, body);
    });
    ring_doorbell();
    return written;
  });
}

Hand::Received Hand::get() {
  Received received;
  if (shared_) {
    eventually("a record arrives", [&] { return reader_.peek() != nullptr; });
    std::memcpy(&received.frame, reader_.peek(), sizeof received.frame);
    const size_t head_size = wire::head_size(received.frame), size = received.frame.size;
    received.payload.assign(reader_.payload(head_size, size), reader_.payload(head_size, size) + size);
    reader_.advance(head_size, size);
    reader_.publish();
    ring_doorbell();
    return received;
  }
  socket_.get(std::as_writable_bytes(std::span(&received.frame, 1)));
  const size_t rest_of_head = wire::head_size(received.frame) - sizeof received.frame;
  received.payload.resize(rest_of_head + received.frame.size);
  if (!received.payload.empty()) socket_.get(received.payload);
  received.payload.erase(received.payload.begin(),
                         received.payload.begin() + static_cast<long>(rest_of_head));
  return received;
}

Hand::Received Hand::get(wire::Type expected) {
  Received received = get();
  while (received.frame.type != expected && received.frame.type == wire::Type::ack) received = get();
  if (received.frame.type != expected)
    fail("got a frame of type " + std::to_string(static_cast<int>(received.frame.type)));
  return received;
}

uint16_t Hand::await_bye() {
  const uint16_t status = shared_ ? 0 : get(wire::Type::bye).frame.length;
  socket_.drain();
  if (!shared_) return status;
  REQUIRE(shared_->sides[kPassive].closed != 0);
  return shared_->sides[kPassive].closed - 1;
}

// A bell that does not fit, or that finds the other end gone, is not needed.
void Hand::ring_doorbell() const { send(socket_.fd(), "", 1, MSG_NOSIGNAL | MSG_DONTWAIT); }

void Hand::hang_up() const { shutdown(socket_.fd(), SHUT_RDWR); }

wire::Head head_of(wire::Type type, uint32_t size, wire::Target target) {
  const uint32_t payload = type == wire::Type::read ? 0 : size;
  return {{.type = type, .flags = wire::kAckSoon, .size = payload, .length = size}, target, {}};
}

}  // namespace redat::test
