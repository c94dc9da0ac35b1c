#include "tools/datctl/text.h"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <system_error>

#include "tools/common/escape.h"
#include "tools/datctl/terminal.h"

namespace redat::datctl {
namespace {

std::string scaled(double value, double step, std::string_view units) {
  size_t steps = 0;
  for (; value >= 999.5 && steps < units.size(); ++steps) value /= step;
  char text[32];
  std::snprintf(text, sizeof text, "%.*f", steps > 0 && value < 99.95 ? 1 : 0, value);
  return steps == 0 ? text : std::string(text) + units[steps - 1];
}

}  // namespace

size_t width_of(std::string_view text) {
  return static_cast<size_t>(
      std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; }));
}

std::string printable(std::string_view text) {
  std::string out;
  for (size_t slash = 0; (slash = text.find('\\')) != std::string_view::npos; text.remove_prefix(slash + 1)) {
    out.append(tools::escape(text.substr(0, slash))).push_back('\\');
  }
  return out.append(tools::escape(text));
}

std::string bytes_text(double bytes) { return scaled(bytes, 1024, "KMGTPE"); }

std::string count_text(double count) { return scaled(count, 1000, "kMGTPE"); }

std::string duration_text(double seconds) {
  const auto whole = static_cast<long long>(seconds);
  char text[48];
  if (whole < 1) {
    std::snprintf(text, sizeof text, "%lldms", static_cast<long long>(seconds * 1000));
  } else if (whole < 60) {
    std::snprintf(text, sizeof text, "%llds", whole);
  } else if (whole < 3600) {
    std::snprintf(text, sizeof text, "%lldm%02llds", whole / 60, whole % 60);
  } else if (whole < 86400) {
    std::snprintf(text, sizeof text, "%lldh%02lldm", whole / 3600, whole / 60 % 60);
  } else {
    std::snprintf(text, sizeof text, "%lldd%02lldh", whole / 86400, whole / 3600 % 24);
  }
  return text;
}

std::string clock_text(int64_t seconds, int32_t nanoseconds) {
  const time_t time = seconds;
  tm parts{};
  localtime_r(&time, &parts);
  char text[48];
  std::snprintf(text, sizeof text, "%02d:%02d:%02d.%03d", parts.tm_hour, parts.tm_min, parts.tm_sec,
                nanoseconds / 1'000'000);
  return text;
}

std::string date_text(int64_t seconds) {
  const time_t time = seconds;
  tm parts{};
  localtime_r(&time, &parts);
  char text[48] = "";
  std::strftime(text, sizeof text, "%F", &parts);
  return text;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

std::string wrapped(std::string_view text, size_t indent) {
  const size_t columns = screen().columns;
  std::string out(indent, ' ');
  if (indent + width_of(text) <= columns) return out.append(text) + '\n';
  for (size_t used = indent; !text.empty();) {
    // A command in backquotes stays whole, so that it can be copied.
    const std::string_view word =
        text.substr(0, text.find(' ', text.starts_with('`') ? text.find('`', 1) : 0));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    if (used > indent) {
      const bool fits = used + 1 + width_of(word) <= columns;
      out += fits ? " " : '\n' + std::string(indent, ' ');
      used = fits ? used + 1 : indent;
    }
    out += word;
    used += width_of(word);
  }
  return out + '\n';
}

}  // namespace redat::datctl
