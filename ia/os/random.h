#pragma once

#include <cerrno>
#include <cstdint>
#include <span>

#include "ia/os/error.h"
#include "ia/os/kernel.h"

namespace redat::ia {

// Unpredictable bits from the kernel.
inline std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  if (!fill_random(std::as_writable_bytes(std::span(&bits, 1)))) fail_errno(errno, "get random bytes");
  return bits;
}

}  // namespace redat::ia
