#include "ia/byte_queue.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace redat::ia {
namespace {

constexpr std::size_t kSmallBlock = 512;

}  // namespace

void ByteQueue::grow(std::size_t extra) {
  const std::size_t kept = size();
  if (kept + extra <= capacity_) {
    std::memmove(bytes_.get(), &bytes_[begin_], kept);
  } else {
    const std::size_t capacity = std::max(kSmallBlock, std::bit_ceil(kept + extra));
    std::unique_ptr<std::byte[]> bytes(new std::byte[capacity]);
    std::copy_n(bytes_.get() + begin_, kept, bytes.get());
    bytes_ = std::move(bytes);
    capacity_ = capacity;
  }
  begin_ = 0;
  end_ = kept;
}

void ByteQueue::shrink() {
  if (!empty() || capacity_ <= kSmallBlock) return;
  bytes_.reset();
  capacity_ = 0;
}

}  // namespace redat::ia
