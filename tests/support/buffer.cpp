#include "tests/support/buffer.h"

#include <sched.h>

// Registered memory is ordered by messages that pass through a device, or through two mappings of one ring.
// The thread sanitizer can follow neither, so the tests' own accesses are hidden from it.
#define UNTRACKED __attribute__((no_sanitize("thread")))

namespace redat::test {
namespace {

// Differs between seeds and between positions at every scale, so a misplaced block shows.
inline uint8_t pattern(uint64_t seed, size_t position) {
  const uint64_t mixed = (position + 1 + (seed << 32)) * 0x9e3779b97f4a7c15;
  const auto byte = static_cast<uint8_t>((mixed ^ (mixed << 29)) >> 56);
  return byte == 0 ? 0xa5 : byte;
}

uint64_t* last_word_of(const Buffer& buffer) {
  return reinterpret_cast<uint64_t*>(buffer.data + buffer.size - sizeof(uint64_t));
}

}  // namespace

Buffer Buffer::slice(size_t offset, size_t length) const {
  REQUIRE(offset <= size && length <= size - offset);
  return {data + offset, length, lmr, lmr_context, rmr_context};
}

DAT_LMR_TRIPLET Buffer::local() const {
  return {reinterpret_cast<uintptr_t>(data), static_cast<DAT_SEG_LENGTH>(size), lmr_context};
}

DAT_RMR_TRIPLET Buffer::remote() const {
  return {reinterpret_cast<uintptr_t>(data), static_cast<DAT_SEG_LENGTH>(size), rmr_context};
}

UNTRACKED Buffer Buffer::fill(uint64_t seed, size_t skip) const {
  for (size_t i = 0; i < size; ++i) data[i] = pattern(seed, skip + i);
  return *this;
}

UNTRACKED bool Buffer::holds(uint64_t seed, size_t skip) const {
  // From the end, where a transfer that announced itself too early is still incomplete.
  for (size_t i = size; i-- > 0;) {
    if (data[i] != pattern(seed, skip + i)) return false;
  }
  return true;
}

UNTRACKED void Buffer::clear() const {
  // Volatile keeps the loop from becoming a memset, which the sanitizer intercepts.
  volatile uint8_t* bytes = data;
  for (size_t i = 0; i < size; ++i) bytes[i] = 0;
}

UNTRACKED bool Buffer::is_clear() const {
  for (size_t i = 0; i < size; ++i) {
    if (data[i] != 0) return false;
  }
  return true;
}

UNTRACKED uint64_t Buffer::last_word() const {
  auto* const word = static_cast<volatile uint64_t*>(last_word_of(*this));
  // A 32-bit processor's plain load takes the halves one at a time.
  const uint64_t value = sizeof(void*) < sizeof *word ? __atomic_load_n(word, __ATOMIC_RELAXED) : *word;
  __sync_synchronize();
  return value;
}

UNTRACKED void Buffer::set_last_word(uint64_t value) const {
  __sync_synchronize();
  *static_cast<volatile uint64_t*>(last_word_of(*this)) = value;
}

uint64_t Buffer::spin_on_last_word(uint64_t old, Where where) const {
  const auto deadline = Clock::now() + kPatience;
  for (unsigned turn = 1;; ++turn) {
    if (const uint64_t value = last_word(); value != old) return value;
    if (turn % 4096 != 0) continue;
    if (Clock::now() > deadline) fail("the buffer's last word never changed", where);
    sched_yield();
  }
}

Segments::Segments(std::initializer_list<Buffer> buffers) {
  for (const Buffer& buffer : buffers) triplets.push_back(buffer.local());
}

}  // namespace redat::test
