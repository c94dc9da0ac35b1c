#include "conf/key_file.h"

#include <charconv>
#include <stdexcept>

#include "conf/fields.h"

namespace redat::conf {
namespace {

bool decode(std::string_view digits, SharedKey& key) {
  if (digits.size() != 2 * key.size()) return false;
  const char* next = digits.data();
  for (std::uint8_t& byte : key) {
    if (std::from_chars(next, next + 2, byte, 16).ptr != next + 2) return false;
    next += 2;
  }
  return true;
}

}  // namespace

std::vector<SharedKey> parse_keys(std::string_view text) {
  std::vector<SharedKey> keys;
  for (const Line& line : split_lines(text)) {
    if (line.fields.size() != 1 || !decode(line.fields.front().text, keys.emplace_back())) {
      throw std::invalid_argument("line " + std::to_string(line.number) +
                                  " is not one key of 64 hexadecimal digits");
    }
  }
  if (keys.empty()) throw std::invalid_argument("it holds no key");
  return keys;
}

std::string key_line(const SharedKey& key) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string line;
  for (const std::uint8_t byte : key) line += {kDigits[byte >> 4], kDigits[byte & 0xfU]};
  return line + '\n';
}

}  // namespace redat::conf
