#include "ia/soft/memory/placement.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace redat::ia::soft {
namespace {

template <typename Word>
bool store_word(std::byte*& to, const std::byte*& from, std::size_t& size) {
  if (size < sizeof(Word) || reinterpret_cast<std::uintptr_t>(to) % sizeof(Word) != 0) return false;
  Word word{};
  std::memcpy(&word, from, sizeof word);
  __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
  to += sizeof word;
  from += sizeof word;
  size -= sizeof word;
  return true;
}

#if defined(__x86_64__) && !defined(REDAT_SANITIZED)
[[gnu::target("avx512f")]] void copy_by_lines(std::byte* to, const std::byte* from, std::size_t size) {
  for (std::size_t offset = 0; offset + 64 < size; offset += 64)
    _mm512_storeu_si512(to + offset, _mm512_loadu_si512(from + offset));
  _mm512_storeu_si512(to + size - 64, _mm512_loadu_si512(from + size - 64));
}
#endif

}  // namespace

// A string move (rep movsb) overwrites cache lines that a distant core holds several times faster than vector
// stores do, but is slow to start. memcpy switches between the two at another size than suits a ring, so this
// chooses for itself. AVX-512 is used only on AMD, since Intel's processors would lower their clock for it.
// Sanitized builds use memcpy, which the sanitizer can see.
void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t size) {
#if defined(__x86_64__) && !defined(REDAT_SANITIZED)
  if (trails_closely(from, reinterpret_cast<std::uintptr_t>(to))) {
    constexpr std::size_t kPiece = 2048;  // for which the C library makes no string move
    for (std::size_t done = 0; done < size; done += kPiece)
      std::memmove(to + done, from + done, std::min(size - done, kPiece));
    return;
  }
  if (size > kLargeCopy) {
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return;
  }
  if (__builtin_cpu_is("amd") != 0 && __builtin_cpu_supports("avx512f") != 0)
    return copy_by_lines(to, from, size);
#endif
  std::memcpy(to, from, size);
}

void store_tail_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  while (store_word<std::uint64_t>(to, from, size) || store_word<std::uint32_t>(to, from, size) ||
         store_word<std::uint16_t>(to, from, size) || store_word<std::uint8_t>(to, from, size)) {
  }
}

void Sink::describe(IoVector& vector, std::uint32_t size) {
  const std::uint32_t body = std::min(size, body_left());
  Cursor(cursor_).describe(vector, body);
  if (size > body) vector.add(&tail_[tail_size_ - (left_ - body)], size - body);
}

void Sink::filled(std::uint32_t size) {
  cursor_.skip(std::min(size, body_left()));
  left_ -= size;
  if (left_ > 0 || size == 0) return;
  const std::byte* from = tail_.data();
  cursor_.walk(tail_size_, [&](std::byte* to, std::size_t step) {
    store_tail_bytes(to, std::exchange(from, from + step), step);
  });
}

void Sink::write_part(const std::byte* from, std::uint32_t size) {
  IoVector vector;
  describe(vector, size);
  for (const iovec& part : vector.used()) {
    copy_bytes(static_cast<std::byte*>(part.iov_base), std::exchange(from, from + part.iov_len),
               part.iov_len);
  }
  filled(size);
}

}  // namespace redat::ia::soft
