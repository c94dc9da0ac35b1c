#include "ia/soft/tls/records.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace redat::ia::tls {
namespace {

constexpr std::byte kApplicationData{23};
constexpr std::array kHeaderStart{kApplicationData, std::byte{3}, std::byte{3}};
constexpr std::size_t kMostSealed = Records::kMostPlain + 1 + kTagSize;
constexpr std::size_t kOverhead = Records::kHeaderSize + 1 + kTagSize;
constexpr std::size_t kLargestInput = 256 << 10;

// An alert's level, its description and the record's type. Every other alert is an error.
bool is_close_notify(std::span<const std::byte> text) {
  constexpr std::array kEnd{std::byte{0}, std::byte{21}};
  return std::ranges::equal(text.subspan(1), kEnd);
}

}  // namespace

// The cipher is a third faster on a text that it gets in one piece. So a part that fills records is sealed
// from where it lies, and all else is gathered first.
void Records::seal(std::span<const iovec> parts, ByteQueue& output) {
  std::size_t total = 0;
  for (const iovec& part : parts) total += part.iov_len;
  const std::size_t most_records = 2 * (total / kMostPlain) + 1;
  const std::span<std::byte> room = output.room(total + most_records * kOverhead);
  std::byte* record = room.data();
  std::size_t gathered = 0;
  const auto seal_gathered = [&] {
    if (gathered > 0) record = seal_record({record + kHeaderSize, std::exchange(gathered, 0)}, record);
  };
  for (const iovec& part : parts) {
    std::span rest(static_cast<const std::byte*>(part.iov_base), part.iov_len);
    for (; rest.size() >= kMostPlain; rest = rest.subspan(kMostPlain)) {
      seal_gathered();
      record = seal_record(rest.first(kMostPlain), record);
    }
    while (!rest.empty()) {
      const std::size_t size = std::min(rest.size(), kMostPlain - gathered);
      std::memcpy(record + kHeaderSize + gathered, rest.data(), size);
      rest = rest.subspan(size);
      gathered += size;
      if (gathered == kMostPlain) seal_gathered();
    }
  }
  seal_gathered();
  output.append(static_cast<std::size_t>(record - room.data()));
}

std::byte* Records::seal_record(std::span<const std::byte> text, std::byte* record) {
  const std::size_t length = text.size() + 1 + kTagSize;
  std::ranges::copy(kHeaderStart, record);
  record[3] = static_cast<std::byte>(length >> 8);
  record[4] = static_cast<std::byte>(length);
  std::byte* const body = record + kHeaderSize;
  std::byte* const type = body + text.size();
  *type = kApplicationData;
  Cipher::Message message(outgoing_, sealed_++, {record, kHeaderSize});
  if (text.data() == body) {
    message.update({body, type + 1}, body);
  } else {
    message.update(text, body);
    message.update({type, 1}, type);
  }
  if (!message.finish(type + 1)) throw std::bad_alloc();
  return body + length;
}

void Records::prepare() {
  incoming_.prepare(opened_, kHeaderStart);
  outgoing_.prepare(sealed_, kHeaderStart);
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
  Cipher::Message message(incoming_, opened_++, bytes.first(kHeaderSize));
  message.update(text, text.data());
  const bool verified = message.finish(text.data() + text.size());
  while (text.size() > 1 && text.back() == std::byte{}) text = text.first(text.size() - 1);  // padding
  if (!verified || text.back() != kApplicationData) {
    end(!verified ? EBADMSG : is_close_notify(text) ? 0 : EPROTO);
    return false;
  }
  plain_left_ = text.size() - 1;
  trailer_ = length - plain_left_;
  input_.consume(kHeaderSize);
  return true;
}

}  // namespace redat::ia::tls
