#include "tools/datctl/since.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <optional>
#include <string_view>

#include "tools/admin/failure.h"
#include "tools/common/number.h"

namespace redat::datctl {
namespace {

std::optional<int64_t> seconds_in_age(std::string_view text) {
  constexpr std::string_view kUnits = "wdhms";
  constexpr std::array<int64_t, 5> kSeconds{604800, 86400, 3600, 60, 1};
  int64_t total = 0;
  size_t next_unit = 0;  // each at most once, and the largest first
  do {
    const size_t end = text.find_first_of(kUnits.substr(next_unit));
    const auto count = tools::to_number<uint32_t>(text.substr(0, end));
    if (end == text.npos || !count) return std::nullopt;
    next_unit = kUnits.find(text[end]) + 1;
    total += *count * kSeconds.at(next_unit - 1);
    text.remove_prefix(end + 1);
  } while (!text.empty());
  return total;
}

// Also as redat writes a time: with a fraction of a second, and in UTC or with the local zone's name.
std::optional<int64_t> time_at_date(const std::string& text) {
  // strptime() would take 26-03-14 for the year 26.
  if (text.find('-') != 4) return std::nullopt;
  tzset();
  for (const char* const form : {"%F", "%F %R", "%F %T", "%FT%R", "%FT%T"}) {
    tm parts{};
    const char* const end = strptime(text.c_str(), form, &parts);
    if (end == nullptr) continue;
    std::string_view zone = end;
    if (zone.starts_with('.') && std::string_view(form).ends_with("%T"))
      zone.remove_prefix(std::min(zone.size(), zone.find_first_not_of("0123456789", 1)));
    if (zone.starts_with(' ')) zone.remove_prefix(1);
    const bool is_utc = zone == "Z" || zone == "UTC";
    if (!is_utc && !zone.empty() && zone != tzname[0] && zone != tzname[1]) continue;
    const int day = parts.tm_mday;
    parts.tm_isdst = zone.empty() ? -1 : static_cast<int>(zone != tzname[0]);
    const time_t time = is_utc ? timegm(&parts) : std::mktime(&parts);
    if (parts.tm_mday == day) return time;  // else it is a date such as 30 February
  }
  return std::nullopt;
}

}  // namespace

int64_t parse_since(const std::string& text) {
  const auto age = seconds_in_age(text);
  if (const auto time = age ? std::time(nullptr) - *age : time_at_date(text))
    return std::max<int64_t>(*time, 0);
  throw admin::Failure(admin::Code::invalid_argument,
                       "--since '" + text +
                           "' is neither an age, such as 90s, 1h30m, 24h or 7d, nor a date, such as "
                           "2026-03-14 or '2026-03-14 09:30'");
}

}  // namespace redat::datctl
