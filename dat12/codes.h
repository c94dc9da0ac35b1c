// Return codes and masks, from one version's numbers to the other's.
#pragma once

#include <cstdint>

#include "dat/status.h"
#include "dat12/types.h"

namespace redat::dat12 {

using dat::error;

DAT_RETURN failure_to_1_2(DAT_RETURN code);

inline DAT_RETURN to_1_2(DAT_RETURN code) { return code == DAT_SUCCESS ? code : failure_to_1_2(code); }

// For a call whose 2.0 form has one more argument, at this position from 1. Takes and gives a code of 2.0.
DAT_RETURN without_argument(DAT_RETURN code, unsigned position);

// Logs the reason and returns the code. That of a length is the same in both versions.
[[gnu::cold]] DAT_RETURN refuse(DAT_RETURN code, const char* reason);
[[gnu::cold]] DAT_RETURN refuse_length();

// Moves the bits from `first` upwards by `places`, past those that 2.0 inserted. An unknown bit stays
// unknown.
inline std::uint32_t make_room(std::uint32_t mask, std::uint32_t first, unsigned places) {
  const std::uint64_t moved = (mask & (first - 1)) | std::uint64_t{mask & ~(first - 1)} << places;
  return static_cast<std::uint32_t>(moved > UINT32_MAX ? UINT32_MAX : moved);
}

}  // namespace redat::dat12
