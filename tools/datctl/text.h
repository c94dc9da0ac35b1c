// Text for a terminal: tables, sizes and times.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace redat::datctl {

// For text that a server should have escaped: it escapes whatever that left, and nothing twice.
std::string printable(std::string_view text);

std::string bytes_text(double bytes);                          // "1.5M", in powers of 1024
std::string count_text(double count);                          // "1.5k", in powers of 1000
std::string duration_text(double seconds);                     // "250ms", "42s", "3m07s", "2h05m", "3d04h"
std::string clock_text(int64_t seconds, int32_t nanoseconds);  // local time of day, "14:03:07.250"

// Writes to standard output at once. Throws std::system_error if it cannot.
void print(std::string_view text);

// Lines that fit the terminal, broken at spaces. Elsewhere, one line.
std::string wrapped(std::string_view text, size_t indent);
// Each line cut short at the terminal's edge.
std::string clipped(std::string_view lines);

// Aligned columns. Every cell goes through printable(), and an empty one shows as "-".
class Table {
 public:
  using Row = std::vector<std::string>;

  // A heading that starts with '>' makes its column right-aligned.
  explicit Table(Row headings);
  // A table with no headings.
  Table() = default;

  void add(Row row);
  std::string text() const;
  // Takes a column out, if there is one with this heading. Returns its cells, without the heading.
  Row remove(std::string_view heading);
  size_t width() const;

 private:
  std::vector<size_t> widths() const;

  std::vector<Row> rows_;
  std::vector<bool> right_aligned_;
};

}  // namespace redat::datctl
