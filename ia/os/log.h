#pragma once

#include <atomic>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

namespace redat::ia {

enum class Level { off, error, warning, info, debug };

std::optional<Level> level_named(std::string_view name);
const char* name_of(Level level);

inline std::atomic<Level> log_level{Level::off};

// Writes one line to standard error whatever the level, with control characters escaped.
void write_log(Level level, const std::string& message) noexcept;

// Formats nothing unless the level is on.
template <typename... Parts>
void log(Level level, const Parts&... parts) noexcept {
  if (level > log_level.load(std::memory_order_relaxed)) return;
  try {
    std::ostringstream message;
    (message << ... << parts);
    write_log(level, message.str());
  } catch (const std::exception&) {
    // Out of memory: the line is lost, and the caller goes on.
  }
}

}  // namespace redat::ia
