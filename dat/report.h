// The registry's settings from the environment, and the little that it prints.
#pragma once

#include <string>
#include <string_view>

namespace redat::dat {

// Empty if unset, and in a set-user-ID program.
std::string_view setting(const char* name);

// These two print only if REDAT_LOG or DAT_DBG_TYPE asks.
void log_failure(const std::string& message);
void log_step(const std::string& message);

// Always prints, but each message only once.
void report_invalid_setting(const std::string& message);

}  // namespace redat::dat
