// The records of a TLS 1.3 connection after its handshake (RFC 8446, section 5), free of I/O. SSL_write
// allocates for every record, which steady traffic must not. So, as with the kernel's TLS, the records are
// framed here, with the keys that OpenSSL has agreed on and with its cipher.
#pragma once

#include <sys/uio.h>

#include <algorithm>

#include "ia/byte_queue.h"
#include "ia/soft/tls/cipher.h"

namespace redat::ia::tls {

class Records {
 public:
  static constexpr std::size_t kHeaderSize = 5;
  static constexpr std::size_t kMostPlain = 16 << 10;
  // Well under what AES-GCM may seal with one key, 2^24.5 (RFC 8446, section 5.5).
  static constexpr std::uint64_t kRecordsPerKey = 1 << 23;

  Records(const TrafficSecret& outgoing, const TrafficSecret& incoming,
          std::uint64_t records_per_key = kRecordsPerKey)
      : outgoing_(Cipher::Direction::seal, outgoing),
        incoming_(Cipher::Direction::open, incoming),
        records_per_key_(records_per_key) {}

  // Adds the parts to `output`, as records. After it has thrown std::bad_alloc, nothing more may be sent.
  void seal(std::span<const iovec> parts, ByteQueue& output);
  // Starts on the next record of each direction. Best called when nobody waits: just after a send.
  void prepare();

  // Where the next bytes from the network go, and how many went there. Only while plain() gives nothing.
  std::span<std::byte> room();
  void filled(std::size_t size);
  // The same for bytes that have been read already.
  void take(std::span<const std::byte> bytes) {
    std::copy(bytes.begin(), bytes.end(), input_.append(bytes.size()));
  }

  // The next bytes that have been verified. Empty if their record is not whole, or after the end.
  std::span<const std::byte> plain();
  void consume(std::size_t size);
  bool has_input() const { return !input_.empty(); }

  // No more will come: 0 for an orderly end, or an errno value. EBADMSG is a record that failed.
  bool ended() const { return ended_; }
  int error() const { return error_; }
  void end(int error) {
    ended_ = true;
    error_ = error;
  }

  void shrink() { input_.shrink(); }

 private:
  struct Direction {
    Direction(Cipher::Direction use, const TrafficSecret& first)
        : cipher(use, first.suite, first.key()), secret(first) {}
    void update_key() noexcept;

    Cipher cipher;
    std::uint64_t records = 0;  // under this key
    TrafficSecret secret;
  };

  // The text is in its place in the record, or outside it. Returns the record's end.
  std::byte* seal_record(std::span<const std::byte> text, std::byte* record, std::byte content_type);
  void send_key_update(ByteQueue& output);
  bool open_next();
  bool take_control(std::span<const std::byte> text);

  Direction outgoing_;
  Direction incoming_;
  std::uint64_t records_per_key_;
  bool update_requested_ = false;
  ByteQueue input_;  // starts with the rest of the record that is open
  std::size_t plain_left_ = 0;
  std::size_t trailer_ = 0;
  bool was_full_ = false;
  bool ended_ = false;
  int error_ = 0;
};

}  // namespace redat::ia::tls
