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

size_t width_of(std::string_view text) {
  return static_cast<size_t>(
      std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; }));
}

}  // namespace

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

std::string clipped(std::string_view lines) {
  const size_t columns = screen().columns;
  std::string out;
  size_t used = 0;
  for (const char byte : lines) {
    used = byte == '\n' ? 0 : used + width_of({&byte, 1});
    if (used <= columns) out += byte;
  }
  return out;
}

Table::Table(Row headings) {
  for (std::string& heading : headings) {
    right_aligned_.push_back(heading.starts_with('>'));
    if (right_aligned_.back()) heading.erase(0, 1);
  }
  rows_.push_back(std::move(headings));
}

void Table::add(Row row) {
  for (std::string& cell : row) cell = cell.empty() ? "-" : printable(cell);
  rows_.push_back(std::move(row));
}

Table::Row Table::remove(std::string_view heading) {
  const auto column = std::find(rows_.front().begin(), rows_.front().end(), heading) - rows_.front().begin();
  if (column == std::ssize(rows_.front())) return {};
  Row cells;
  for (Row& row : rows_) {
    if (&row != &rows_.front()) cells.push_back(std::move(*(row.begin() + column)));
    row.erase(row.begin() + column);
  }
  right_aligned_.erase(right_aligned_.begin() + column);
  return cells;
}

size_t Table::width() const {
  size_t total = 0;
  for (const size_t column : widths()) total += (total == 0 ? 0 : 2) + column;
  return total;
}

std::vector<size_t> Table::widths() const {
  std::vector<size_t> widths;
  for (const Row& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  return widths;
}

std::string Table::text() const {
  const std::vector<size_t> widths = this->widths();
  std::string out;
  for (const Row& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t padding = widths[i] - width_of(row[i]);
      const bool right = i < right_aligned_.size() && right_aligned_[i];
      if (right) out.append(padding, ' ');
      out += row[i];
      if (i + 1 < row.size()) out.append(right ? 2 : padding + 2, ' ');
    }
    out += '\n';
  }
  return out;
}

}  // namespace redat::datctl
