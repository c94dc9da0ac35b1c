#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace redat::tools {
namespace detail {

// The length of the UTF-8 sequence that starts `text`, or 0 if it is malformed or would steer a terminal.
inline size_t printable_sequence(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
  if (length == 0 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | static_cast<char32_t>(byte & 0x3f);
  }
  // No C1 control, and no overlong form.
  const char32_t lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool malformed = code < lowest || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff);
  // Zero-width characters, line separators and the controls that reorder text.
  const bool invisible = code == 0x61c || (code >= 0x200b && code <= 0x200f) ||
                         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2060 && code <= 0x206f) ||
                         code == 0xfeff;
  return malformed || invisible ? 0 : length;
}

}  // namespace detail

// Makes untrusted text safe to print on one line of a terminal. Printable UTF-8 is kept, a backslash is
// doubled and every other byte becomes \xNN, so the result is valid UTF-8 and names the original exactly.
inline std::string escape(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const size_t length = detail::printable_sequence(text);
    const auto byte = static_cast<unsigned char>(text.front());
    if (length == 0) {
      out += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 0xf]};
    } else {
      if (byte == '\\') out += '\\';
      out += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return out;
}

}  // namespace redat::tools
