#include "ia/tcp/output.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <bit>
#include <cerrno>

#include "ia/cancellation.h"
#include "ia/log.h"

namespace redat::ia::tcp {
namespace {

constexpr std::size_t kSmallBuffer = 512;
constexpr auto kLongestFarewell = std::chrono::seconds(60);

// False once the peer has closed too.
bool discard_input(int socket) {
  const ssize_t count = recv(socket, nullptr, 1 << 24, MSG_TRUNC);
  return count > 0 || (count < 0 && errno == EAGAIN);
}

}  // namespace

void Output::grow(std::size_t extra) {
  const std::size_t kept = size();
  if (kept + extra <= capacity_) {
    std::memmove(bytes_.get(), &bytes_[begin_], kept);
  } else {
    const std::size_t capacity = std::max(kSmallBuffer, std::bit_ceil(kept + extra));
    std::unique_ptr<std::byte[]> bytes(new std::byte[capacity]);
    std::copy_n(bytes_.get() + begin_, kept, bytes.get());
    bytes_ = std::move(bytes);
    capacity_ = capacity;
  }
  begin_ = 0;
  end_ = kept;
}

void Output::shrink() {
  if (!empty() || capacity_ <= kSmallBuffer) return;
  bytes_.reset();
  capacity_ = 0;
}

void Output::send(int socket, emulation::Cursor& payload, std::size_t payload_size) {
  const Uncancellable held;
  const std::size_t buffered = size();
  ssize_t count = 0;
  if (payload_size == 0) {
    count = ::send(socket, bytes_.get() + begin_, buffered, MSG_NOSIGNAL);
  } else {
    emulation::IoVector vector;
    vector.add(bytes_.get() + begin_, buffered);
    emulation::Cursor(payload).describe(vector, payload_size);
    const msghdr message{nullptr, 0, vector.parts.data(), vector.count, nullptr, 0, 0};
    count = sendmsg(socket, &message, MSG_NOSIGNAL);
  }
  if (count < 0 && errno != EAGAIN) give_up(socket, errno);
  const std::size_t sent =
      error_ != 0 ? buffered + payload_size : static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  blocked_ = sent < buffered + payload_size;
  begin_ += std::min(sent, buffered);
  if (empty()) begin_ = end_ = 0;
  const std::size_t payload_sent = sent - std::min(sent, buffered);
  payload.skip(payload_sent);
  if (payload_sent == payload_size) return;
  try {
    payload.gather(append(payload_size - payload_sent), payload_size - payload_sent);
  } catch (const std::bad_alloc&) {
    give_up(socket, ENOMEM);  // whatever followed would pass for the rest of this frame
  }
}

// The reading side then ends the link, after the frames that have arrived.
void Output::give_up(int socket, int error) {
  if (error_ != 0) return;
  error_ = error;
  shutdown(socket, SHUT_RDWR);
}

void Farewells::see_off(Fd& socket, Output& output) noexcept {
  int unsent = 0;
  if (output.empty() && (ioctl(socket.get(), SIOCOUTQNSD, &unsent) != 0 || unsent == 0)) return;
  try {
    std::list<Farewell> made;
    const auto farewell = made.emplace(made.end(), engine_);
    farewell->socket = std::move(socket);
    farewell->output = std::move(output);
    farewell->deadline.start(kLongestFarewell, [this, farewell] { all_.erase(farewell); });
    farewell->watch.start(farewell->socket.get(), EPOLLIN | EPOLLOUT, [this, farewell](std::uint32_t) {
      if (!farewell->output.empty()) farewell->output.send(farewell->socket.get());
      if (farewell->output.empty()) farewell->watch.change(EPOLLIN);
      if (!discard_input(farewell->socket.get())) all_.erase(farewell);
      return false;
    });
    all_.splice(all_.end(), made);
  } catch (const std::exception& error) {
    log(Level::warning, "a peer may see a reset instead of a disconnect: ", error.what());
  }
}

}  // namespace redat::ia::tcp
