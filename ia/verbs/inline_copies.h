// Copies of small requests' bytes. A device takes an inline request's bytes when it is given the request, and
// programs count on that being the time of their post.
#pragma once

#include <bit>
#include <cstring>
#include <memory>

#include "ia/work.h"

namespace redat::ia::verbs {

class InlineCopies {
 public:
  // Replaces the request's segments with one, of a copy that lasts while the request is queued. No key covers
  // the copy, so the request must go inline. `limit` is the same at each call, and at least its length.
  void take(WorkQueue& requests, std::uint32_t sequence, std::uint32_t limit) {
    const std::size_t slots = std::bit_ceil(requests.depth());
    if (!bytes_) bytes_ = std::make_unique_for_overwrite<std::byte[]>(slots * limit);
    std::byte* const copy = &bytes_[sequence % slots * limit];
    Work& work = requests.at(sequence);
    std::byte* end = copy;
    // The source may be the copy itself.
    for (const Segment& segment : work.segments()) {
      std::memmove(end, reinterpret_cast<const void*>(segment.address), segment.length);
      end += segment.length;
    }
    *work.segment_data() = {reinterpret_cast<std::uintptr_t>(copy), work.length, 0};
    work.segment_count = 1;
  }

 private:
  std::unique_ptr<std::byte[]> bytes_;
};

}  // namespace redat::ia::verbs
