#include "tools/datctl/table.h"

#include <algorithm>
#include <utility>

#include "tools/datctl/terminal.h"
#include "tools/datctl/text.h"

namespace redat::datctl {
namespace {

constexpr size_t kColumnGap = 2;
constexpr size_t kContinuationIndent = 4;
constexpr size_t kNarrowestProse = 40;

}  // namespace

Table::Table(Row headings) {
  for (std::string& heading : headings) {
    const bool right = heading.starts_with('>');
    if (right) heading.erase(0, 1);
    columns_.push_back({heading, right});
  }
  add(headings);
}

void Table::add(const Row& row) {
  columns_.resize(std::max(columns_.size(), row.size()));
  std::string joined;
  for (size_t i = 0; i < row.size(); ++i) {
    const std::string cell = row[i].empty() ? "-" : printable(row[i]);
    columns_[i].width = std::max(columns_[i].width, width_of(cell));
    joined.append(cell).push_back('\t');
  }
  rows_.push_back(joined);  // a copy has no spare capacity
}

bool Table::hide(std::string_view heading) {
  const auto column = std::ranges::find(columns_, heading, &Column::heading);
  return column != columns_.end() && !std::exchange(column->hidden, true);
}

size_t Table::width_without(std::string_view heading) const {
  size_t total = 0;
  for (const Column& column : columns_) {
    if (!column.hidden && column.heading != heading) total += (total == 0 ? 0 : kColumnGap) + column.width;
  }
  return total;
}

std::vector<Table::Place> Table::lay_out() const {
  const size_t edge = screen().columns;
  std::vector<Place> places(columns_.size());
  size_t start = 0;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    if (column.hidden) continue;
    const bool too_wide = start != 0 && start + column.width > edge;
    places[i].is_prose = too_wide && i + 1 == columns_.size() && !column.right_aligned;
    places[i].on_new_line = too_wide && !(places[i].is_prose && start + kNarrowestProse <= edge);
    places[i].start = places[i].on_new_line ? kContinuationIndent : start;
    start = places[i].start + column.width + kColumnGap;
  }
  return places;
}

void Table::append_row(std::string_view row, const std::vector<Place>& places, std::string& out) const {
  size_t used = 0;
  for (size_t i = 0; !row.empty(); ++i) {
    const std::string_view cell = row.substr(0, row.find('\t'));
    row.remove_prefix(cell.size() + 1);
    if (columns_[i].hidden) continue;
    const Place& place = places[i];
    if (place.on_new_line) {
      out += '\n';
      used = 0;
    }
    if (place.is_prose) {
      out.append(wrapped(cell, place.start), used);
      return;
    }
    const size_t width = width_of(cell);
    const size_t start = place.start + (columns_[i].right_aligned ? columns_[i].width - width : 0);
    out.append(start - used, ' ').append(cell);
    used = start + width;
  }
  out += '\n';
}

std::string Table::text() const {
  const std::vector<Place> places = lay_out();
  std::string out;
  for (const std::string& row : rows_) append_row(row, places, out);
  return out;
}

void Table::print() const {
  constexpr size_t kBlock = 65536;
  const std::vector<Place> places = lay_out();
  std::string out;
  for (const std::string& row : rows_) {
    append_row(row, places, out);
    if (out.size() >= kBlock) datctl::print(std::exchange(out, {}));
  }
  datctl::print(out);
}

}  // namespace redat::datctl
