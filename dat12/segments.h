// A program's list of segments, as DAT 2.0 lays it out.
#pragma once

#include <bit>
#include <cstring>

#include "dat12/codes.h"

namespace redat::dat12 {

// More than any device takes in one transfer.
inline constexpr DAT_COUNT kMostSegments = 256;

// Converts a triplet of either kind. False if its length does not fit.
template <class Old, class New>
[[nodiscard]] bool convert(const Old& from, New& to) {
  static_assert(sizeof from == 24 && sizeof to == 16 && std::endian::native == std::endian::little);
  if (from.segment_length > UINT32_MAX) return false;
  // The address and the length are moved as one. The context then takes the place of the length's upper half.
  std::memcpy(&to, reinterpret_cast<const char*>(&from) + 8, sizeof to);
  std::memcpy(reinterpret_cast<char*>(&to) + 12, &from, sizeof(DAT_LMR_CONTEXT));
  return true;
}

using Segments = DAT_LMR_TRIPLET[kMostSegments];

// Points `list` at the converted list, or returns false if a length does not fit. A list that is null or too
// long becomes null, which the provider takes or refuses as it would from a 2.0 program.
[[nodiscard, gnu::always_inline]] inline bool convert(DAT_COUNT count, const v12::DAT_LMR_TRIPLET* from,
                                                      Segments& room, DAT_LMR_TRIPLET*& list) {
  list = nullptr;
  if (from == nullptr || static_cast<unsigned>(count) - 1 >= kMostSegments) [[unlikely]]
    return true;
  list = room;
  if (!convert(*from, *room)) [[unlikely]]
    return false;
  for (DAT_COUNT i = 1; i < count; ++i) {
    if (!convert(from[i], room[i])) [[unlikely]]
      return false;
  }
  return true;
}

}  // namespace redat::dat12
