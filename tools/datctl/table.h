#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace redat::datctl {

// Aligned columns. Every cell goes through printable(), and an empty one shows as "-". A terminal would break
// a long line anywhere, so columns that pass its edge go on below their row, and a last column of prose is
// broken at spaces.
class Table {
 public:
  using Row = std::vector<std::string>;

  // A heading that starts with '>' makes its column right-aligned.
  explicit Table(Row headings);
  // A table with no headings.
  Table() = default;

  void add(const Row& row);
  // Leaves a column out. False if none has this heading.
  bool hide(std::string_view heading);
  // Of one unbroken line, without the column that has this heading.
  size_t width_without(std::string_view heading) const;

  std::string text() const;
  // The same to standard output, without holding it all.
  void print() const;

 private:
  struct Column {
    std::string heading = {};
    bool right_aligned = false;
    bool hidden = false;
    size_t width = 0;
  };
  // Where a column goes on this screen.
  struct Place {
    size_t start = 0;
    bool on_new_line = false;
    bool is_prose = false;
  };

  std::vector<Place> lay_out() const;
  void append_row(std::string_view row, const std::vector<Place>& places, std::string& out) const;

  std::vector<Column> columns_;
  std::deque<std::string> rows_;  // the cells with a tab after each, in a third of the memory of a Row
};

}  // namespace redat::datctl
