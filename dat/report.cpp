#include "dat/report.h"

#include <strings.h>
#include <syslog.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <set>

#include "conf/dat_conf.h"
#include "conf/descriptors.h"
#include "dat/locks.h"

namespace redat::dat {
namespace {

constexpr unsigned long kStockErrors = 1;  // in DAT_DBG_TYPE; its other bits ask for traces
constexpr unsigned long kStockSyslog = 2;  // in DAT_DBG_DEST

auto& reported = immortal<std::set<std::string>>();  // under table_lock()

void print(const std::string& message) { std::fprintf(stderr, "redat: %s\n", message.c_str()); }

unsigned long bits(const char* name) {
  const std::string text(setting(name));
  char* end = nullptr;
  const unsigned long value = std::strtoul(text.c_str(), &end, 0);
  if (*end == '\0') return value;
  report_invalid_setting(std::string(name) + " is ignored: " + conf::quote(text) + " is not a number");
  return 0;
}

// The provider reports a REDAT_LOG that is no level at all.
bool log_level_is(std::initializer_list<const char*> levels) {
  const std::string level(setting("REDAT_LOG"));
  return std::any_of(levels.begin(), levels.end(),
                     [&](const char* name) { return strcasecmp(name, level.c_str()) == 0; });
}

bool wants_steps() { return log_level_is({"debug"}) || (bits("DAT_DBG_TYPE") & ~kStockErrors) != 0; }

void emit(int priority, const std::string& message) {
  const unsigned long destinations = bits("DAT_DBG_DEST");
  if ((destinations & kStockSyslog) != 0) {
    const conf::StandardDescriptorsFilled filled;  // syslog keeps its socket open
    syslog(priority, "redat: %s", message.c_str());
  }
  if (destinations != kStockSyslog) print(message);
}

}  // namespace

std::string_view setting(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

void log_failure(const std::string& message) {
  if (log_level_is({"error", "warning", "info", "debug"}) || bits("DAT_DBG_TYPE") != 0) {
    emit(LOG_ERR, message);
  }
}

void log_step(const std::string& message) {
  if (wants_steps()) emit(LOG_DEBUG, message);
}

void report_invalid_setting(const std::string& message) {
  {
    const std::lock_guard lock(table_lock());
    if (!reported.insert(message).second) return;
  }
  print(message);
}

}  // namespace redat::dat
