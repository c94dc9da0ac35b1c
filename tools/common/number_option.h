#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <string>

#include "tools/common/number.h"

namespace redat::tools {

// For Option::transform. CLI11 alone would wrap a negative number round, and read 010, as `seq -w` writes
// ten, as eight.
inline CLI::Validator whole_number(uint64_t least, uint64_t most) {
  const auto read = [least, most](std::string& text) -> std::string {
    const std::optional<uint64_t> number = to_number<uint64_t>(text);
    if (!number || *number < least || *number > most) {
      return "'" + text + "' is not a whole number from " + std::to_string(least) + " to " +
             std::to_string(most);
    }
    text = std::to_string(*number);
    return {};
  };
  return {read, ""};
}

}  // namespace redat::tools
