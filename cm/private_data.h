#pragma once

#include <algorithm>
#include <vector>

#include "ia/link.h"

namespace redat::cm {

// A peer's private data, kept for the program. It is padded with zeros to kReadable bytes, since programs
// written for the stock library read that much whatever the size.
class PrivateData {
 public:
  PrivateData() = default;
  explicit PrivateData(ia::Bytes data) { assign(data); }

  // After this, assign() of up to `size` bytes allocates nothing.
  void reserve(std::size_t size) { room_.reserve(std::max(size, kReadable)); }
  void assign(ia::Bytes data) {
    if (!data.empty() && data.data() != room_.data()) {
      reserve(data.size());
      room_.assign(data.begin(), data.end());
      room_.resize(std::max(data.size(), kReadable));
    }
    size_ = data.size();
  }
  ia::Bytes bytes() const { return {room_.data(), size_}; }

 private:
  static constexpr std::size_t kReadable = 68;

  std::vector<std::byte> room_;
  std::size_t size_ = 0;
};

}  // namespace redat::cm
