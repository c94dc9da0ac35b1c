#include "ia/os/settings.h"

#include <strings.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <functional>

#include "ia/os/log.h"

namespace redat::ia {
namespace {

const char* value_of(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

// Lock-free, so that a fork cannot catch it half done.
bool first_time(const std::string& message) {
  static std::array<std::atomic<std::size_t>, 128> seen;
  const std::size_t hash = std::hash<std::string>{}(message) | 1U;
  for (auto& entry : seen) {
    std::size_t found = 0;
    if (entry.compare_exchange_strong(found, hash)) return true;
    if (found == hash) return false;
  }
  return false;
}

Level level_in_environment() {
  if (const char* name = value_of("REDAT_LOG")) {
    if (const auto level = level_named(name)) return *level;
    report_unusable_setting("REDAT_LOG", "expected off, error, warning, info or debug");
  }
  // The stock mask: 1 is errors, 2 warnings, and every higher bit traces some part of the library.
  const long mask = integer_setting("DAPL_DBG_TYPE", 0, 0xffffffff).value_or(0);
  return mask > 3 ? Level::debug : mask > 1 ? Level::warning : mask == 1 ? Level::error : Level::off;
}

}  // namespace

void warn_once(const std::string& message) {
  if (first_time(message)) write_log(Level::warning, message);
}

void report_unusable_setting(const char* name, const std::string& why) {
  const char* value = value_of(name);
  if (value == nullptr) return;
  warn_once(std::string(name) + "=" + value + " is ignored: " + why);
}

std::optional<long> integer_setting(const char* name, long least, long most) {
  const char* text = value_of(name);
  if (text == nullptr) return {};
  char* end = nullptr;
  errno = 0;
  const long value = std::strtol(text, &end, 0);
  if (errno == 0 && *end == '\0' && value >= least && value <= most) return value;
  report_unusable_setting(
      name, "expected an integer from " + std::to_string(least) + " to " + std::to_string(most));
  return {};
}

std::optional<bool> switch_setting(const char* name) {
  const char* text = value_of(name);
  if (text == nullptr) return {};
  if (strcasecmp(text, "on") == 0) return true;
  if (strcasecmp(text, "off") == 0) return false;
  report_unusable_setting(name, "expected on or off");
  return {};
}

std::optional<std::string> text_setting(const char* name) {
  const char* text = value_of(name);
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

conf::Options with_environment(conf::Options options) {
  for (const auto& [variable, key] : conf::kOverrides) {
    try {
      if (const char* const value = value_of(variable)) options.set(key, value);
    } catch (const std::invalid_argument& error) {
      report_unusable_setting(variable, error.what());
    }
  }
  if (text_setting("REDAT_KEY_FILE") == conf::kNoKey) {
    options.key_file.clear();
    options.key_by_default = false;
  }
  return options;
}

void read_log_setting() {
  // A level that an operator has set stays, unless the environment itself changes.
  static std::atomic<Level> last_read{Level::off};
  const Level level = level_in_environment();
  if (last_read.exchange(level) != level) log_level = level;
  if (integer_setting("DAPL_DBG_DEST", 0, 3).value_or(1) != 1) {
    report_unusable_setting("DAPL_DBG_DEST", "the log goes to standard error");
  }
  report_unusable_setting("DAPL_DBG_LEVEL", "use REDAT_LOG");
  report_unusable_setting("DAPL_DBG_SYS_MEM", "free memory is not watched");
}

std::chrono::seconds keepalive_setting() {
  constexpr long kDefault = 30;
  const long seconds = integer_setting("REDAT_KEEPALIVE", 0, 86400).value_or(kDefault);
  if (seconds != 1) return std::chrono::seconds(seconds);
  report_unusable_setting("REDAT_KEEPALIVE", "expected 0, or at least 2 seconds");
  return std::chrono::seconds(kDefault);
}

}  // namespace redat::ia
