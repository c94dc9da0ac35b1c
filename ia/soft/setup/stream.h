// A connected, non-blocking stream socket. Every byte of a software connection that crosses one goes through
// here. No call raises SIGPIPE or is a cancellation point.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <memory>
#include <span>

#include "ia/net/socket.h"
#include "ia/os/fd.h"
#include "ia/soft/tls/records.h"

namespace redat::ia::soft {

// What a receive's EBADMSG means.
constexpr const char* kBadRecord = "a record failed its authentication: it was changed on the way";

class Stream {
 public:
  // Of a receive, 0 bytes with no error is the end of the stream.
  struct Result {
    std::size_t bytes = 0;
    int error = 0;

    bool would_block() const { return error == EAGAIN; }
  };

  struct Delivered {
    Result result;
    bool may_have_more = false;
  };

  Stream() = default;
  explicit Stream(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  explicit operator bool() const { return static_cast<bool>(socket_); }

  // From now on receives give only what has been verified, and what is sent must be sealed.
  void secure(std::unique_ptr<tls::Records> records) { records_ = std::move(records); }
  tls::Records* records() const { return records_.get(); }
  // Whether input has been read ahead, of which the socket will not tell.
  bool has_input() const { return records_ && records_->has_input(); }
  // Keeps something for as long as the socket is open.
  void retain(std::shared_ptr<const void> object) { retained_ = std::move(object); }

  // These send the bytes as they are.
  Result send(std::span<const std::byte> bytes, int flags = 0) const;
  Result send(std::span<const iovec> parts, const Fd& passed = {}) const;
  // Seals a handshake's message if need be, and sends all of it. On a Unix socket, a descriptor can go along.
  // Returns 0 or an errno value. A new socket always has room.
  int send_message(std::span<const std::byte> bytes, const Fd& passed = {}) const;

  // Fewer bytes than were asked for means that no more have arrived.
  Result receive(std::span<std::byte> bytes) const;
  Result receive(std::span<const iovec> parts, Fd* passed = nullptr) const;
  // Reads once, and gives all that has come to `take`, in place of keeping any. Plain bytes go through
  // `scratch`.
  Delivered deliver(std::span<std::byte> scratch, const auto& take) const {
    if (!records_) {
      const Result result = receive(scratch);
      take(scratch.first(result.bytes));
      return {result, result.bytes == scratch.size()};
    }
    std::size_t taken = 0;
    const auto take_verified = [&] {
      for (std::span<const std::byte> plain; !(plain = records_->plain()).empty();
           records_->consume(plain.size())) {
        take(plain);
        taken += plain.size();
      }
    };
    take_verified();  // what came with the handshake
    const Delivered read = records_->ended() ? Delivered{} : read_records();
    take_verified();
    if (records_->ended()) return {{taken, taken == 0 ? records_->error() : 0}, true};
    return {taken + read.result.bytes != 0 ? Result{std::max(taken, read.result.bytes), 0} : read.result,
            read.may_have_more};
  }
  // False at the end of the stream.
  bool discard_input() const;

  // unacknowledged() is the bytes that the kernel has taken and the peer's has not confirmed. unsent() is the
  // part of those that has not left.
  std::size_t unacknowledged() const;
  std::size_t unsent() const;
  bool peer_has_closed() const;
  std::optional<Address> local_address() const { return local_address_of(fd()); }

  void end_output() const;
  // The peer, and our own next receive, see the end of the stream.
  void abort() const;
  void close() noexcept { *this = Stream(); }

 private:
  Delivered read_records() const;
  Result receive_verified(std::span<const iovec> parts) const;

  Fd socket_;
  std::unique_ptr<tls::Records> records_;
  std::shared_ptr<const void> retained_;
};

}  // namespace redat::ia::soft
