#include "ia/soft/tls/records.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace redat::ia::tls {
namespace {

constexpr std::byte kAlert{21}, kHandshake{22}, kApplicationData{23};
constexpr std::array kHeaderStart{kApplicationData, std::byte{3}, std::byte{3}};
constexpr std::size_t kMostSealed = Records::kMostPlain + 1 + kTagSize;
constexpr std::size_t kOverhead = Records::kHeaderSize + 1 + kTagSize;
constexpr std::size_t kLargestInput = 256 << 10;

// A handshake message's type and length, and whether the peer must update its own key too.
constexpr std::array<std::byte, 5> key_update(bool requests_one) {
  return {std::byte{24}, std::byte{0}, std::byte{0}, std::byte{1}, static_cast<std::byte>(requests_one)};
}

}  // namespace

void Records::Direction::update_key() noexcept {
  secret.advance();
  cipher.replace_key(secret.key());
  records = 0;
}

[[gnu::noinline]] void Records::send_key_update(ByteQueue& output) {
  constexpr auto kMessage = key_update(false);
  seal_record(kMessage, output.append(kMessage.size() + kOverhead), kHandshake);
  outgoing_.update_key();
  update_requested_ = false;
}

// The cipher is a third faster on a text that it gets in one piece. So a part that fills records is sealed
// from where it lies, and all else is gathered first.
void Records::seal(std::span<const iovec> parts, ByteQueue& output) {
  if (outgoing_.records >= records_per_key_ || update_requested_) send_key_update(output);
  std::size_t total = 0;
  for (const iovec& part : parts) total += part.iov_len;
  const std::size_t most_records = 2 * (total / kMostPlain) + 1;
  const std::span<std::byte> room = output.room(total + most_records * kOverhead);
  std::byte* record = room.data();
  std::size_t gathered = 0;
  const auto seal_gathered = [&] {
    if (gathered > 0)
      record = seal_record({record + kHeaderSize, std::exchange(gathered, 0)}, record, kApplicationData);
  };
  for (const iovec& part : parts) {
    std::span rest(static_cast<const std::byte*>(part.iov_base), part.iov_len);
    for (; rest.size() >= kMostPlain; rest = rest.subspan(kMostPlain)) {
      seal_gathered();
      record = seal_record(rest.first(kMostPlain), record, kApplicationData);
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

std::byte* Records::seal_record(std::span<const std::byte> text, std::byte* record, std::byte content_type) {
  const std::size_t length = text.size() + 1 + kTagSize;
  std::ranges::copy(kHeaderStart, record);
  record[3] = static_cast<std::byte>(length >> 8);
  record[4] = static_cast<std::byte>(length);
  std::byte* const body = record + kHeaderSize;
  std::byte* const type = body + text.size();
  *type = content_type;
  Cipher::Message message(outgoing_.cipher, outgoing_.records++, {record, kHeaderSize});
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
  incoming_.cipher.prepare(incoming_.records, kHeaderStart);
  outgoing_.cipher.prepare(outgoing_.records, kHeaderStart);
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
  {
    Cipher::Message message(incoming_.cipher, incoming_.records++, bytes.first(kHeaderSize));
    message.update(text, text.data());
    if (!message.finish(text.data() + text.size())) end(EBADMSG);
  }
  if (ended_) return false;
  while (text.size() > 1 && text.back() == std::byte{}) text = text.first(text.size() - 1);  // padding
  const bool is_data = text.back() == kApplicationData;
  if (!is_data && !take_control(text)) return false;
  plain_left_ = is_data ? text.size() - 1 : 0;
  trailer_ = length - plain_left_;
  input_.consume(kHeaderSize);
  return true;
}

// A record that is not data, with its type at the end. Returns whether the connection goes on.
[[gnu::noinline]] bool Records::take_control(std::span<const std::byte> text) {
  const auto content = text.first(text.size() - 1);
  const bool requests_update = std::ranges::equal(content, key_update(true));
  if (text.back() == kHandshake && (requests_update || std::ranges::equal(content, key_update(false)))) {
    incoming_.update_key();
    update_requested_ |= requests_update;
    return true;
  }
  // An alert is a level and a description. All but close_notify are errors.
  end(text.back() == kAlert && content.size() == 2 && content[1] == std::byte{0} ? 0 : EPROTO);
  return false;
}

}  // namespace redat::ia::tls
