#include "tools/datrun/wire.h"

#include <algorithm>
#include <csignal>

namespace redat::datrun {
namespace {

constexpr std::string_view kMagic = "DRUN";
constexpr size_t kMaxText = 2048;

void append_number(std::string& bytes, size_t number, size_t width) {
  while (width-- > 0) bytes += static_cast<char>(number >> (8 * width));
}

void append_string(std::string& bytes, std::string_view text) {
  append_number(bytes, text.size(), 2);
  bytes += text;
}

// Reading past the end gives zeros, and is remembered.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool overran() const { return overran_; }
  bool at_end() const { return rest_.empty(); }

  std::string_view take(size_t length) {
    overran_ = overran_ || length > rest_.size();
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <typename Number>
  Number number() {
    size_t value = 0;
    for (const char byte : take(sizeof(Number))) value = value << 8 | static_cast<uint8_t>(byte);
    return static_cast<Number>(value);
  }
  std::string string() { return std::string(take(number<uint16_t>())); }
  Digest digest() {
    Digest digest{};
    for (uint8_t& byte : digest) byte = number<uint8_t>();
    return digest;
  }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

// What goes into a PMI reply must keep it one line, within the limit.
bool fits_reply(const std::string& text, size_t limit) {
  return text.size() <= limit && text.find('\n') == std::string::npos;
}

}  // namespace

std::string encode(const Greeting& greeting) {
  std::string bytes(kMagic);
  append_number(bytes, greeting.version, 1);
  append_number(bytes, static_cast<size_t>(greeting.verdict), 1);
  append_number(bytes, greeting.host, 4);
  bytes.append(greeting.token.begin(), greeting.token.end());
  bytes.append(greeting.layout.begin(), greeting.layout.end());
  return bytes;
}

std::optional<Greeting> decode_greeting(std::string_view bytes) {
  Reader reader(bytes);
  if (reader.take(kMagic.size()) != kMagic) return std::nullopt;
  Greeting greeting;
  greeting.version = reader.number<uint8_t>();
  greeting.verdict = reader.number<Verdict>();
  if (greeting.version == kWireVersion) {
    greeting.host = reader.number<uint32_t>();
    greeting.token = reader.digest();
    greeting.layout = reader.digest();
  }
  // RDMA transports pad private data, so more may follow.
  if (reader.overran()) return std::nullopt;
  return greeting;
}

std::vector<std::string> encode(const Message& message) {
  constexpr size_t kTypeOffset = 1;
  std::string header;
  append_number(header, kWireVersion, 1);
  append_number(header, static_cast<size_t>(message.type), 1);
  append_number(header, message.status, 1);
  append_number(header, message.signal, 1);
  append_string(header, std::string_view(message.text).substr(0, kMaxText));

  std::vector<std::string> frames{header};
  for (const Entry& entry : message.entries) {
    if (frames.back().size() + 4 + entry.key.size() + entry.value.size() > kMaxFrame) {
      frames.back()[kTypeOffset] = static_cast<char>(Message::Type::puts);
      frames.push_back(header);
    }
    append_string(frames.back(), entry.key);
    append_string(frames.back(), entry.value);
  }
  return frames;
}

std::optional<Message> decode_message(std::string_view frame) {
  using Type = Message::Type;
  Reader reader(frame);
  if (frame.size() > kMaxFrame || reader.number<uint8_t>() != kWireVersion) return std::nullopt;
  Message message;
  message.type = reader.number<Type>();
  message.status = reader.number<uint8_t>();
  message.signal = reader.number<uint8_t>();
  message.text = reader.string();
  while (!reader.at_end()) message.entries.push_back({reader.string(), reader.string()});

  const auto valid = [](const Entry& entry) {
    return fits_reply(entry.key, Store::kMaxKey) && fits_reply(entry.value, Store::kMaxValue);
  };
  if (reader.overran() || message.type < Type::join || message.type > Type::abort || message.signal >= NSIG ||
      message.text.size() > kMaxText ||
      (message.type == Type::join && !fits_reply(message.text, Store::kMaxName)) ||
      !std::all_of(message.entries.begin(), message.entries.end(), valid)) {
    return std::nullopt;
  }
  return message;
}

}  // namespace redat::datrun
