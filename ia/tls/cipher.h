// OpenSSL's ChaCha20-Poly1305, for one message at a time. Unlike AES-GCM, it needs no new key however much a
// connection carries (RFC 8446, section 5.5). After load(), a message that is sound allocates nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace redat::ia::tls {

inline constexpr const char* kCipherSuite = "TLS_CHACHA20_POLY1305_SHA256";
inline constexpr std::size_t kTagSize = 16;

// For one direction. Each message has a number that is never used again with it.
struct TrafficKey {
  std::array<std::uint8_t, 32> key;
  std::array<std::uint8_t, 12> iv;
};

class Cipher {
 public:
  enum class Direction { open, seal };

  // Throws if OpenSSL cannot be had. It uses the process's allocator.
  static void load();

  // The header is authenticated and not encrypted.
  Cipher(Direction direction, const TrafficKey& key, std::uint64_t number,
         std::span<const std::byte> header) noexcept;
  Cipher(const Cipher&) = delete;
  ~Cipher();

  // The next part. `to` is its own place, or does not overlap it.
  void update(std::span<const std::byte> from, std::byte* to) noexcept;
  // Writes the tag, or checks it. After a false, nothing that update() wrote may be used.
  [[nodiscard]] bool finish(std::byte* tag) noexcept;

 private:
  struct Context;
  static Context& take_context() noexcept;

  Context& context_;
  Direction direction_;
  bool sound_;
};

}  // namespace redat::ia::tls
