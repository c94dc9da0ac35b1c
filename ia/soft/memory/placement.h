// Moving a message's bytes out of and into the application's segments.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "ia/work.h"

namespace redat::ia::soft {

constexpr std::size_t kMostSegments = 32;
constexpr std::uint32_t kTailSize = 8;

// Room for a message's segments, and for a header or a tail on either side.
struct IoVector {
  std::array<iovec, kMostSegments + 2> parts;
  std::size_t count = 0;

  void add(const void* address, std::size_t size) { parts[count++] = {const_cast<void*>(address), size}; }
  std::span<const iovec> used() const { return std::span(parts).first(count); }
};

inline std::byte* pointer(std::uint64_t address) { return reinterpret_cast<std::byte*>(address); }

// A structure of the wire, at any alignment.
template <typename T>
[[gnu::always_inline]] inline void store(std::byte* to, const T& value) {
  struct [[gnu::packed, gnu::may_alias]] Unaligned {
    T value;
  };
  reinterpret_cast<Unaligned*>(to)->value = value;
}

template <typename T>
[[gnu::always_inline]] inline T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Above this size a copy is bound by the caches, and no longer by its instructions.
constexpr std::size_t kLargeCopy = 8 << 10;

// Whether the source of a copy is just behind its target, modulo a page. On Zen 3 a string move is then 18
// times slower.
inline bool trails_closely(const std::byte* source, std::uintptr_t target) {
  return (target - reinterpret_cast<std::uintptr_t>(source) - 1) % 4096 < 31;
}

// For sizes above 64 bytes.
void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t size);

// Most messages are a few words, for which a call costs more than the copy.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  const auto both_ends = [&]<std::size_t Half>(std::integral_constant<std::size_t, Half>) {
    std::memcpy(to, from, Half);
    std::memcpy(to + size - Half, from + size - Half, Half);
  };
  if (size - 8 <= 8) [[likely]] {
    both_ends(std::integral_constant<std::size_t, 8>());
  } else if (size - 16 <= 16) {
    both_ends(std::integral_constant<std::size_t, 16>());
  } else if (size - 32 <= 32) {
    both_ends(std::integral_constant<std::size_t, 32>());
  } else if (size > 64) {
    copy_many_bytes(to, from, size);
  } else if (size >= 4) {
    both_ends(std::integral_constant<std::size_t, 4>());
  } else if (size != 0) {
    to[size / 2] = from[size / 2];
    both_ends(std::integral_constant<std::size_t, 1>());
  }
}

// Stores up to 8 bytes with release order, so after everything before them: at rising addresses, each byte
// once, and aligned words untorn.
void store_tail_bytes(std::byte* to, const std::byte* from, std::size_t size);

// Applications spin on the end of a buffer, so its last 8 bytes land last.
[[gnu::always_inline]] inline void place(std::byte* to, const std::byte* from, std::size_t size) {
  if (size < kTailSize) [[unlikely]] {
    return store_tail_bytes(to, from, size);
  }
  const std::size_t body = size - kTailSize;
  if (body != 0) copy_bytes(to, from, body);
  if (reinterpret_cast<std::uintptr_t>(to + body) % kTailSize == 0) [[likely]] {
    __atomic_store_n(reinterpret_cast<std::uint64_t*>(to + body), load<std::uint64_t>(from + body),
                     __ATOMIC_RELEASE);
  } else {
    store_tail_bytes(to + body, from + body, size - body);
  }
}

// A position in a list of segments. The caller never goes past their end.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(const Segment* first) : segment_(first) {}

  // Calls piece(address, size) for the next `size` bytes, and moves past them.
  template <typename Piece>
  [[gnu::always_inline]] void walk(std::size_t size, const Piece& piece) {
    while (size > 0) {
      const auto step = static_cast<std::uint32_t>(std::min<std::size_t>(size, contiguous()));
      piece(address(), step);
      size -= step;
      offset_ += step;
      if (offset_ == segment_->length) *this = Cursor(segment_ + 1);
    }
  }

  std::byte* address() const { return pointer(segment_->address + offset_); }
  std::uint32_t contiguous() const { return segment_->length - offset_; }

  void skip(std::size_t size) {
    walk(size, [](std::byte*, std::size_t) {});
  }
  [[gnu::always_inline]] void gather(std::byte* to, std::size_t size) {
    walk(size, [&](const std::byte* from, std::size_t step) {
      copy_bytes(std::exchange(to, to + step), from, step);
    });
  }
  void describe(IoVector& vector, std::size_t size) {
    walk(size, [&](const std::byte* from, std::size_t step) { vector.add(from, step); });
  }

 private:
  const Segment* segment_ = nullptr;
  std::uint32_t offset_ = 0;
};

// Takes one message in parts. It holds back the last 8 bytes until all the others are in place.
class Sink {
 public:
  void open(const Segment* segments, std::uint32_t length) {
    cursor_ = Cursor(segments);
    left_ = length;
    tail_size_ = std::min(length, kTailSize);
  }
  std::uint32_t left() const { return left_; }

  // `size` is from 1 to left().
  void write(const std::byte* from, std::uint32_t size) {
    if (size == left_ && size >= tail_size_ && size <= cursor_.contiguous()) [[likely]] {
      place(cursor_.address(), from, size);
      left_ = 0;
    } else {
      write_part(from, size);
    }
  }

  // For placing by a system call: describe() says where the next `size` bytes go, and filled() reports how
  // many were written.
  void describe(IoVector& vector, std::uint32_t size);
  void filled(std::uint32_t size);

 private:
  void write_part(const std::byte* from, std::uint32_t size);
  std::uint32_t body_left() const { return left_ - std::min(left_, tail_size_); }

  Cursor cursor_;
  std::uint32_t left_ = 0;
  std::uint32_t tail_size_ = 0;
  std::array<std::byte, kTailSize> tail_{};
};

}  // namespace redat::ia::soft
