// The text of a key file: a key a line, in hexadecimal. Comments start with #.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace redat::conf {

using SharedKey = std::array<std::uint8_t, 32>;

inline constexpr std::size_t kMaxKeyFileBytes = 16 << 10;

// At least one key. Throws std::invalid_argument, which names the line and repeats nothing of it.
std::vector<SharedKey> parse_keys(std::string_view text);
// With its newline.
std::string key_line(const SharedKey& key);

}  // namespace redat::conf
