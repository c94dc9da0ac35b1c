// A view of registered memory, and patterns to fill and check it with.
#pragma once

#include "tests/support/check.h"

#include <initializer_list>

namespace redat::test {

struct Buffer {
  uint8_t* data = nullptr;
  size_t size = 0;
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_CONTEXT lmr_context = 0;
  DAT_RMR_CONTEXT rmr_context = 0;

  Buffer slice(size_t offset, size_t length) const;
  Buffer first(size_t length) const { return slice(0, length); }
  Buffer from(size_t offset) const { return slice(offset, size - offset); }
  // The index-th of equal parts of the given length.
  Buffer part(size_t index, size_t length) const { return slice(index * length, length); }
  DAT_LMR_TRIPLET local() const;
  DAT_RMR_TRIPLET remote() const;

  // A pattern has no zero byte. `skip` starts that far into it, for the later segments of one message.
  Buffer fill(uint64_t seed, size_t skip = 0) const;
  bool holds(uint64_t seed, size_t skip = 0) const;
  void clear() const;
  bool is_clear() const;

  // The last 8 bytes, which must be aligned, as one atomic word.
  uint64_t last_word() const;
  void set_last_word(uint64_t value) const;
  // Makes no library call. Returns the first value that differs from `old`.
  uint64_t spin_on_last_word(uint64_t old = 0, Where where = {}) const;
};

// The local segments of one operation.
struct Segments {
  Segments() = default;
  Segments(const Buffer& buffer) : triplets{buffer.local()} {}
  Segments(std::initializer_list<Buffer> buffers);

  DAT_COUNT count() const { return static_cast<DAT_COUNT>(triplets.size()); }
  DAT_LMR_TRIPLET* data() const { return const_cast<DAT_LMR_TRIPLET*>(triplets.data()); }

  std::vector<DAT_LMR_TRIPLET> triplets;
};

}  // namespace redat::test
