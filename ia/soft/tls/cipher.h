// OpenSSL's ChaCha20-Poly1305. Unlike AES-GCM, it needs no new key however much a connection carries (RFC
// 8446, section 5.5). After load(), nothing here allocates.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace redat::ia::tls {

inline constexpr const char* kCipherSuite = "TLS_CHACHA20_POLY1305_SHA256";
inline constexpr std::size_t kTagSize = 16;

// For one direction. Each message has a number that is never used again with it.
struct TrafficKey {
  ~TrafficKey();  // wipes it

  std::array<std::uint8_t, 32> key;
  std::array<std::uint8_t, 12> iv;
};

// One key's messages, one at a time.
class Cipher {
 public:
  enum class Direction { open, seal };

  class Message {
   public:
    // The header is authenticated and not encrypted.
    Message(Cipher& cipher, std::uint64_t number, std::span<const std::byte> header) noexcept;
    Message(const Message&) = delete;
    ~Message() { cipher_.return_context(); }

    // The next part. `to` is its own place, or does not overlap it.
    void update(std::span<const std::byte> from, std::byte* to) noexcept;
    // Writes the tag, or checks it. After a false, nothing that update() wrote may be used.
    [[nodiscard]] bool finish(std::byte* tag) noexcept;

   private:
    Cipher& cipher_;
    bool sound_;
  };

  // Before any cipher is made. Throws if OpenSSL cannot be had. It uses the process's allocator.
  static void load();

  Cipher(Direction direction, const TrafficKey& key) : direction_(direction), key_(key) {}
  Cipher(const Cipher&) = delete;
  ~Cipher();

  // Does now what needs no text, which is half of a small message's work. That message's header must start
  // with these bytes.
  void prepare(std::uint64_t number, std::span<const std::byte> header_start) noexcept;

 private:
  struct Context;
  struct Prepared {
    std::uint64_t number;
    std::size_t header_size;
  };

  bool retake_context() noexcept;
  void return_context() noexcept;
  bool start(std::uint64_t number) noexcept;
  bool feed(std::span<const std::byte> from, std::byte* to) noexcept;

  Direction direction_;
  TrafficKey key_;
  Context* context_ = nullptr;  // the last that it used, which another cipher may have taken since
  bool crowded_ = false;        // that happened before the last message, so preparing is likely to be wasted
  std::optional<Prepared> prepared_;
};

}  // namespace redat::ia::tls
