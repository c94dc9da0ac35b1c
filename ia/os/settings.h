#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "conf/options.h"

namespace redat::ia {

// Environment settings. An invalid value is reported once on standard error, and counts as unset.
std::optional<long> integer_setting(const char* name, long least, long most);  // C notation
std::optional<bool> switch_setting(const char* name);                          // on or off
std::optional<std::string> text_setting(const char* name);

// The options of a dat.conf line, with those that the environment overrides.
conf::Options with_environment(conf::Options options);

// On standard error, whatever the log level.
void warn_once(const std::string& message);
// Says once, if the variable is set, that it has no effect and why.
void report_unusable_setting(const char* name, const std::string& why);

// Names, in one line for the whole process, the variables with this prefix that nothing has read.
void report_idle_settings(std::string_view prefix, std::string_view adapter);

// Sets the log level from REDAT_LOG or DAPL_DBG_TYPE.
void read_log_setting();

// How long a silent host may take to be noticed; zero for never.
std::chrono::seconds keepalive_setting();
// How long a client may take over each step of a handshake.
std::chrono::seconds handshake_timeout_setting();

}  // namespace redat::ia
