#include "ia/emulation/stream.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "ia/cancellation.h"

namespace redat::ia::emulation {
namespace {

struct alignas(cmsghdr) OneDescriptor {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

Stream::Result result_of(ssize_t count) {
  return count < 0 ? Stream::Result{0, errno} : Stream::Result{static_cast<std::size_t>(count), 0};
}

msghdr message_of(std::span<const iovec> parts) {
  return {nullptr, 0, const_cast<iovec*>(parts.data()), parts.size(), nullptr, 0, 0};
}

std::size_t queue_length(int socket, unsigned long request) {
  int bytes = 0;
  return ioctl(socket, request, &bytes) == 0 ? static_cast<std::size_t>(bytes) : 0;
}

}  // namespace

Stream::Result Stream::send(std::span<const std::byte> bytes) const {
  return result_of(uncancelled(::send, fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

Stream::Result Stream::receive(std::span<std::byte> bytes) const {
  return result_of(uncancelled(recv, fd(), bytes.data(), bytes.size(), 0));
}

Stream::Result Stream::send(std::span<const iovec> parts, const Fd& passed) const {
  msghdr message = message_of(parts);
  OneDescriptor control;
  if (const int descriptor = passed.get(); passed) {
    message.msg_control = &control;
    message.msg_controllen = sizeof control;
    cmsghdr* const header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  }
  return result_of(uncancelled(sendmsg, fd(), &message, MSG_NOSIGNAL));
}

Stream::Result Stream::receive(std::span<const iovec> parts, Fd* passed) const {
  const Uncancellable held;
  msghdr message = message_of(parts);
  if (passed == nullptr) return result_of(recvmsg(fd(), &message, 0));
  OneDescriptor control;
  message.msg_control = &control;
  message.msg_controllen = CMSG_LEN(sizeof(int));  // the kernel closes any further descriptors
  const StandardStreamGuard guard;
  const Result result = result_of(recvmsg(fd(), &message, MSG_CMSG_CLOEXEC));
  const cmsghdr* const header = result.bytes > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    *passed = Fd(descriptor);
  }
  return result;
}

bool Stream::discard_input() const {
  const Result result = result_of(uncancelled(recv, fd(), nullptr, std::size_t{1} << 24, MSG_TRUNC));
  return result.bytes > 0 || result.would_block();
}

std::size_t Stream::unacknowledged() const { return queue_length(fd(), SIOCOUTQ); }

std::size_t Stream::unsent() const { return queue_length(fd(), SIOCOUTQNSD); }

bool Stream::peer_has_closed() const {
  pollfd hang_up{fd(), POLLRDHUP, 0};
  return uncancelled(poll, &hang_up, nfds_t{1}, 0) > 0 && (hang_up.revents & POLLRDHUP) != 0;
}

void Stream::end_output() const { shutdown(fd(), SHUT_WR); }

void Stream::abort() const { shutdown(fd(), SHUT_RDWR); }

}  // namespace redat::ia::emulation
