#include "ia/soft/setup/stream.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "ia/os/cancellation.h"
#include "ia/os/memcheck.h"

namespace redat::ia::soft {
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

Stream::Result Stream::send(std::span<const std::byte> bytes, int flags) const {
  return result_of(uncancelled(::send, fd(), bytes.data(), bytes.size(), flags | MSG_NOSIGNAL));
}

Stream::Result Stream::receive(std::span<std::byte> bytes) const {
  if (!records_) return result_of(uncancelled(recv, fd(), bytes.data(), bytes.size(), 0));
  const iovec part{bytes.data(), bytes.size()};
  return receive_verified({&part, 1});
}

Stream::Delivered Stream::read_records() const {
  const std::span<std::byte> room = records_->room();
  const Result read = result_of(uncancelled(recv, fd(), room.data(), room.size(), 0));
  records_->filled(read.bytes);
  if (read.bytes == 0 && !read.would_block()) records_->end(read.error);
  return {read, read.bytes == room.size()};
}

Stream::Result Stream::receive_verified(std::span<const iovec> parts) const {
  std::size_t total = 0;
  bool drained = false;
  for (const iovec& part : parts) {
    for (std::span room(static_cast<std::byte*>(part.iov_base), part.iov_len); !room.empty();) {
      if (const auto plain = records_->plain(); !plain.empty()) {
        const std::size_t size = std::min(plain.size(), room.size());
        std::memcpy(room.data(), plain.data(), size);
        records_->consume(size);
        room = room.subspan(size);
        total += size;
      } else if (records_->ended()) {
        if (total > 0) shutdown(fd(), SHUT_RD);  // so that the socket reports the end
        return {total, total > 0 ? 0 : records_->error()};
      } else if (drained) {
        return {total, total > 0 ? 0 : EAGAIN};
      } else {
        const auto [read, may_have_more] = read_records();
        // After only part of a record, read on. The caller would get no bytes and no further edge, and so
        // would miss an end of the stream behind it.
        drained = read.would_block() || (!may_have_more && !records_->plain().empty());
      }
    }
  }
  return {total, 0};
}

int Stream::send_message(std::span<const std::byte> bytes, const Fd& passed) const {
  iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
  ByteQueue sealed;
  try {
    if (records_) records_->seal({&part, 1}, sealed);
  } catch (const std::bad_alloc&) {
    return ENOMEM;
  }
  if (records_) part = {sealed.bytes().data(), sealed.size()};
  const auto [sent, error] = send({&part, 1}, passed);
  // A record cannot be sealed twice.
  if (records_ && error == EAGAIN) return ENOBUFS;
  return sent == part.iov_len || error != 0 ? error : ENOBUFS;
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
  if (records_) return receive_verified(parts);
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
  static constinit std::array<std::byte, 256 << 10> unwritten{};  // only valgrind looks at it
  const Result result = result_of(uncancelled(recv, fd(), unwritten.data(), unwritten.size(), MSG_TRUNC));
  return result.bytes > 0 || result.would_block();
}

std::size_t Stream::unacknowledged() const { return queue_length(fd(), SIOCOUTQ); }

// Valgrind warns of SIOCOUTQNSD, so under it the unacknowledged bytes count too.
std::size_t Stream::unsent() const { return queue_length(fd(), under_memcheck() ? SIOCOUTQ : SIOCOUTQNSD); }

bool Stream::peer_has_closed() const {
  pollfd hang_up{fd(), POLLRDHUP, 0};
  return uncancelled(poll, &hang_up, nfds_t{1}, 0) > 0 && (hang_up.revents & POLLRDHUP) != 0;
}

void Stream::end_output() const { shutdown(fd(), SHUT_WR); }

void Stream::abort() const { shutdown(fd(), SHUT_RDWR); }

}  // namespace redat::ia::soft
