#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace redat::ia {

// Bytes in one block, added at the back and taken from the front.
class ByteQueue {
 public:
  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  std::size_t capacity() const { return capacity_; }
  std::span<std::byte> bytes() const { return {bytes_.get() + begin_, size()}; }

  // Whether append() would need no memory.
  bool has_room(std::size_t size) const { return end_ + size <= capacity_; }
  // All the room at the back, which is at least `size`. It may move the bytes.
  std::span<std::byte> room(std::size_t size) {
    if (!has_room(size)) grow(size);
    return {bytes_.get() + end_, capacity_ - end_};
  }
  std::byte* append(std::size_t size) {
    if (!has_room(size)) grow(size);
    return bytes_.get() + std::exchange(end_, end_ + size);
  }
  void consume(std::size_t size) {
    begin_ += size;
    if (empty()) begin_ = end_ = 0;
  }

  // Gives back an empty block that has grown large.
  void shrink();

 private:
  void grow(std::size_t extra);

  std::unique_ptr<std::byte[]> bytes_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace redat::ia
