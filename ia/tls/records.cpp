#include "ia/tls/records.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace redat::ia::tls {
namespace {

constexpr std::byte kAlert{21};
constexpr std::byte kApplicationData{23};
constexpr std::array kHeaderStart{kApplicationData, std::byte{3}, std::byte{3}};
constexpr std::size_t kMostSealed = Records::kMostPlain + 1 + kTagSize;
constexpr std::size_t kLargestInput = 128 << 10;
// Below this size, copying a part costs less than another call into the cipher.
constexpr std::size_t kUncopiedFrom = 2048;

}  // namespace

void Records::seal(std::span<const iovec> parts, ByteQueue& output) {
  std::size_t left = 0;
  for (const iovec& part : parts) left += part.iov_len;
  output.room(left + (left / kMostPlain + 1) * (kHeaderSize + 1 + kTagSize));
  auto part = parts.begin();
  for (std::span<const std::byte> rest; left > 0;) {
    const std::size_t size = std::min(left, kMostPlain), length = size + 1 + kTagSize;
    std::byte* const header = output.append(kHeaderSize + length);
    std::ranges::copy(kHeaderStart, header);
    header[3] = static_cast<std::byte>(length >> 8);
    header[4] = static_cast<std::byte>(length);
    Cipher cipher(Cipher::Direction::seal, outgoing_, sealed_++, {header, kHeaderSize});
    std::byte* next = header + kHeaderSize;
    std::byte* copied = next;  // from here to `next`, the text is still plain
    for (std::byte* const end = next + size; next < end;) {
      for (; rest.empty(); ++part) rest = {static_cast<const std::byte*>(part->iov_base), part->iov_len};
      const auto piece = rest.first(std::min(rest.size(), static_cast<std::size_t>(end - next)));
      if (piece.size() < kUncopiedFrom) {
        std::memcpy(next, piece.data(), piece.size());
      } else {
        cipher.update({copied, next}, copied);
        cipher.update(piece, next);
        copied = next + piece.size();
      }
      next += piece.size();
      rest = rest.subspan(piece.size());
    }
    *next++ = kApplicationData;
    cipher.update({copied, next}, copied);
    if (!cipher.finish(next)) {
      output.consume(output.size());
      throw std::bad_alloc();
    }
    left -= size;
  }
}

// The block doubles for as long as the network fills it.
std::span<std::byte> Records::room() {
  const std::size_t capacity = std::min(input_.capacity() * (was_full_ ? 2 : 1), kLargestInput);
  return input_.room(std::max(capacity, input_.size() + kHeaderSize) - input_.size());
}

void Records::filled(std::size_t size) {
  input_.append(size);
  was_full_ = !input_.has_room(1);
}

std::span<const std::byte> Records::plain() {
  while (plain_left_ == 0 && !ended_ && open_next()) consume(0);
  return input_.bytes().first(plain_left_);
}

void Records::consume(std::size_t size) {
  plain_left_ -= size;
  input_.consume(plain_left_ == 0 ? size + std::exchange(trailer_, 0) : size);
}

bool Records::open_next() {
  const std::span<std::byte> bytes = input_.bytes();
  if (bytes.size() < kHeaderSize) return false;
  const auto length = std::to_integer<std::size_t>(bytes[3]) << 8 | std::to_integer<std::size_t>(bytes[4]);
  if (!std::ranges::equal(bytes.first(kHeaderStart.size()), kHeaderStart) || length <= kTagSize ||
      length > kMostSealed) {
    end(EBADMSG);
    return false;
  }
  if (bytes.size() < kHeaderSize + length) return false;

  std::span<std::byte> text = bytes.subspan(kHeaderSize, length - kTagSize);
  Cipher cipher(Cipher::Direction::open, incoming_, opened_++, bytes.first(kHeaderSize));
  cipher.update(text, text.data());
  const bool verified = cipher.finish(text.data() + text.size());
  while (text.size() > 1 && text.back() == std::byte{}) text = text.first(text.size() - 1);  // padding
  if (!verified || text.back() != kApplicationData) {
    end(!verified ? EBADMSG : text.back() == kAlert ? 0 : EPROTO);
    return false;
  }
  plain_left_ = text.size() - 1;
  trailer_ = length - plain_left_;
  input_.consume(kHeaderSize);
  return true;
}

}  // namespace redat::ia::tls
