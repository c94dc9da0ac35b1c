#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace redat::tools {

// A number that fills the whole text, with no prefix and no blanks.
template <typename Number>
std::optional<Number> to_number(std::optional<std::string_view> text, int base = 10) {
  if (!text || text->empty()) return std::nullopt;
  Number number{};
  const char* end = text->data() + text->size();
  const std::from_chars_result result = std::from_chars(text->data(), end, number, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

}  // namespace redat::tools
