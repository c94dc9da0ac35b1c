#include "ia/os/settings.h"

#include <strings.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <functional>

#include "ia/os/log.h"

namespace redat::ia {
namespace {

// Lock-free, so that a fork cannot catch it half done.
class Seen {
 public:
  bool first_time(std::string_view text) {
    const std::size_t hash = std::hash<std::string_view>{}(text) | 1U;
    for (auto& entry : hashes_) {
      std::size_t found = 0;
      if (entry.compare_exchange_strong(found, hash)) return true;
      if (found == hash) return false;
    }
    return false;
  }

 private:
  std::array<std::atomic<std::size_t>, 128> hashes_{};
};

constinit Seen warnings, names_read;

const char* value_of(const char* name) {
  const char* value = secure_getenv(name);
  if (value != nullptr) names_read.first_time(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

Level level_in_environment() {
  // The stock mask: 1 is errors, 2 warnings, and every higher bit traces some part of the library.
  const long mask = integer_setting("DAPL_DBG_TYPE", 0, 0xffffffff).value_or(0);
  if (const char* name = value_of("REDAT_LOG")) {
    if (const auto level = level_named(name)) return *level;
    report_unusable_setting("REDAT_LOG", "expected off, error, warning, info or debug");
  }
  return mask > 3 ? Level::debug : mask > 1 ? Level::warning : mask == 1 ? Level::error : Level::off;
}

}  // namespace

void warn_once(const std::string& message) {
  if (warnings.first_time(message)) write_log(Level::warning, message);
}

void report_unusable_setting(const char* name, const std::string& why) {
  const char* value = value_of(name);
  if (value == nullptr) return;
  warn_once(std::string(name) + "=" + value + " is ignored: " + why);
}

void report_idle_settings(std::string_view prefix, std::string_view adapter) {
  std::string names;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text(*entry), name = text.substr(0, text.find('='));
    if (name.starts_with("DAPL_NETWORK_")) continue;  // an MPI sets these itself, whatever the line
    if (name.starts_with(prefix) && name.size() + 1 < text.size() && names_read.first_time(name))
      names.append(names.empty() ? "" : ", ").append(name);
  }
  if (!names.empty() && warnings.first_time("idle settings"))
    write_log(Level::warning, "these settings have no effect on " + std::string(adapter) + ": " + names);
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
}

std::chrono::seconds keepalive_setting() {
  constexpr long kDefault = 30;
  const long seconds = integer_setting("REDAT_KEEPALIVE", 0, 86400).value_or(kDefault);
  if (seconds != 1) return std::chrono::seconds(seconds);
  report_unusable_setting("REDAT_KEEPALIVE", "expected 0, or at least 2 seconds");
  return std::chrono::seconds(kDefault);
}

std::chrono::seconds handshake_timeout_setting() {
  return std::chrono::seconds(integer_setting("REDAT_HANDSHAKE_TIMEOUT", 1, 86400).value_or(30));
}

}  // namespace redat::ia
