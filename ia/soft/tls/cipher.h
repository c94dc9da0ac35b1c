// OpenSSL's AES-GCM and ChaCha20-Poly1305. After load(), nothing here allocates.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ia/soft/tls/key_schedule.h"

namespace redat::ia::tls {

inline constexpr std::size_t kTagSize = 16;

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

  Cipher(Direction direction, Suite suite, const TrafficKey& key)
      : direction_(direction), suite_(suite), key_(key) {}
  Cipher(const Cipher&) = delete;
  ~Cipher();

  void replace_key(const TrafficKey& key) noexcept;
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
  Suite suite_;
  TrafficKey key_;
  Context* context_ = nullptr;  // the last that it used, which another cipher may have taken since
  bool keyed_ = false;          // that context was given the key
  bool crowded_ = false;        // it was taken before the last message, so preparing is likely to be wasted
  std::optional<Prepared> prepared_;
};

}  // namespace redat::ia::tls
