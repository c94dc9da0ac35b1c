// The last steps of TLS 1.3's key schedule (RFC 8446, section 7), for the suites that hash with SHA-256.
// Nothing here allocates, since a key is also replaced in the middle of traffic.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace redat::ia::tls {

enum class Suite : std::uint8_t { chacha20_poly1305, aes_128_gcm };

// AES-GCM if this processor has instructions for it. Without them it is slow, and its timing tells of its
// key.
Suite best_suite();
const char* name_of(Suite suite);

// For one direction. Each message has a number that is never used again with it.
struct TrafficKey {
  ~TrafficKey();  // wipes it

  std::array<std::uint8_t, 32> key;  // AES takes the first half
  std::array<std::uint8_t, 12> iv;
};

// What one direction's keys are made from.
struct TrafficSecret {
  ~TrafficSecret();  // wipes it

  TrafficKey key() const noexcept;
  // To the secret of the next key. This one cannot be found from it.
  void advance() noexcept;

  std::array<std::uint8_t, 32> bytes;
  Suite suite;
};

// HKDF-Expand-Label with no context, for up to 32 bytes.
void expand(const std::array<std::uint8_t, 32>& secret, std::string_view label,
            std::span<std::uint8_t> result) noexcept;

}  // namespace redat::ia::tls
