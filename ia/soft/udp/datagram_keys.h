// Authenticated encryption of datagrams, with the keys that their set-up has exported.
#pragma once

#include <bitset>
#include <cstring>

#include "ia/soft/protocol/wire.h"
#include "ia/soft/tls/session.h"

namespace redat::ia::soft {

inline std::uint64_t token_of(const tls::DatagramKey& key) { return std::bit_cast<std::uint64_t>(key.token); }

class DatagramSealer {
 public:
  explicit DatagramSealer(const tls::DatagramKey& key)
      : cipher_(tls::Cipher::Direction::seal, tls::DatagramKey::kSuite, key.key), token_(token_of(key)) {}

  // The packet has a header, a payload and room for a Seal. False if OpenSSL failed.
  bool seal(std::span<std::byte> packet);

 private:
  tls::Cipher cipher_;
  std::uint64_t token_;
  std::uint64_t next_ = 0;
};

class DatagramOpener {
 public:
  // A datagram that this many later ones have overtaken can no longer be told from a replay.
  static constexpr std::size_t kWindow = 1024;

  explicit DatagramOpener(const tls::DatagramKey& key)
      : cipher_(tls::Cipher::Direction::open, tls::DatagramKey::kSuite, key.key) {}

  // Decrypts the payload in place. Returns why the packet must be dropped, or null.
  const char* open(std::span<std::byte> packet);

 private:
  tls::Cipher cipher_;
  std::uint64_t next_ = 0;     // one more than the highest number
  std::bitset<kWindow> seen_;  // by the distance below that
};

}  // namespace redat::ia::soft
