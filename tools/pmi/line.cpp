#include "tools/pmi/line.h"

#include <algorithm>
#include <cctype>

#include "tools/common/number.h"

namespace redat::pmi {
namespace {

constexpr std::string_view kBlanks = " \t";
constexpr size_t kNone = std::string_view::npos;

bool is_control(char byte) { return static_cast<unsigned char>(byte) < 0x20 && byte != '\t'; }

}  // namespace

std::string quote(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string word;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (std::isalnum(byte) != 0 || letter == '.' || letter == '-' || letter == '_') {
      word += letter;
    } else {
      word += {'%', kDigits[byte >> 4], kDigits[byte & 0xf]};
    }
  }
  return word;
}

std::string unquote(std::string_view word) {
  std::string text;
  while (!word.empty()) {
    const bool escaped = word.size() >= 3 && word.front() == '%';
    const std::optional<unsigned char> byte =
        escaped ? tools::to_number<unsigned char>(word.substr(1, 2), 16) : std::nullopt;
    text += byte ? static_cast<char>(*byte) : word.front();
    word.remove_prefix(byte ? 3 : 1);
  }
  return text;
}

std::optional<Line> LineSplitter::next() {
  if (dropping_) {
    const size_t end = buffer_.find('\n');
    dropping_ = end == kNone;
    buffer_.erase(0, dropping_ ? kNone : end + 1);
  }
  const size_t end = buffer_.find('\n');
  if (end < max_line_) {
    Line line{buffer_.substr(0, end)};
    buffer_.erase(0, end + 1);
    return line;
  }
  if (buffer_.size() < max_line_) return std::nullopt;
  dropping_ = true;
  return Line{buffer_.substr(0, max_line_), true};
}

Fields::Fields(std::string_view text) {
  if (text.ends_with('\r')) text.remove_suffix(1);
  for (size_t start = 0; (start = text.find_first_not_of(kBlanks)) != kNone;) {
    text.remove_prefix(start);
    std::string_view field = text.substr(0, text.find_first_of(kBlanks));
    const size_t equals = field.find('=');
    if (equals == kNone || equals == 0) {
      fault_ = "malformed_field";
      return;
    }
    const std::string_view name = field.substr(0, equals);
    if (name == "value" || name == "message") field = text;
    if (std::any_of(field.begin(), field.end(), is_control)) {
      fault_ = "control_character";
      return;
    }
    if (find(name)) {
      fault_ = "repeated_field";
      return;
    }
    fields_.emplace_back(name, field.substr(equals + 1));
    text.remove_prefix(field.size());
  }
}

std::optional<std::string_view> Fields::find(std::string_view name) const {
  for (const auto& field : fields_) {
    if (field.first == name) return field.second;
  }
  return std::nullopt;
}

}  // namespace redat::pmi
