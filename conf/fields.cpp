#include "conf/fields.h"

#include <initializer_list>
#include <utility>

namespace redat::conf {
namespace {

using Marks = std::initializer_list<std::string_view>;

// Lines pasted from a web page or a manual bring no-break spaces and curly quotes. A byte-order mark counts
// as a blank, since joining two files leaves one in the middle.
const Marks kBlanks = {" ", "\t", "\f", "\v", "\u00a0", "\ufeff"};
const Marks kDoubleQuotes = {"\"", "\u201c", "\u201d"};
const Marks kSingleQuotes = {"'", "\u2018", "\u2019"};

bool take(std::string_view& text, Marks marks) {
  for (const std::string_view mark : marks) {
    if (!text.starts_with(mark)) continue;
    text.remove_prefix(mark.size());
    return true;
  }
  return false;
}

void move_byte(std::string_view& from, std::string& to) {
  to += from.front();
  from.remove_prefix(1);
}

// Returns false if the line ends before the closing quote.
bool take_quoted(std::string_view& rest, Marks quotes, Field& field) {
  field.quoted = true;
  while (!take(rest, quotes)) {
    if (rest.empty()) return false;
    if (take(rest, {"\u00a0"})) {
      field.text += ' ';
      continue;
    }
    if (rest.size() > 1) take(rest, {"\\"});
    move_byte(rest, field.text);
  }
  return true;
}

// Returns true if a lone backslash at the end continues the line.
bool append_fields(std::string_view rest, Line& line) {
  bool continued = false;
  while (!rest.empty() && rest.front() != '#') {
    if (take(rest, kBlanks)) continue;
    Field& field = line.fields.emplace_back();
    if (take(rest, kDoubleQuotes)) {
      line.open_quote = !take_quoted(rest, kDoubleQuotes, field);
    } else if (take(rest, kSingleQuotes)) {
      line.open_quote = !take_quoted(rest, kSingleQuotes, field);
    } else {
      while (!rest.empty() && !take(rest, kBlanks)) move_byte(rest, field.text);
    }
    continued = !field.quoted && field.text == "\\";
  }
  if (continued) line.fields.pop_back();
  return continued;
}

}  // namespace

std::vector<Line> split_lines(std::string_view text) {
  std::vector<Line> lines;
  Line line;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view row = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(row.size());
    take(text, {"\r\n", "\n", "\r"});

    if (line.fields.empty()) line.number = number;
    if (append_fields(row, line) && !text.empty()) continue;
    if (!line.fields.empty()) lines.push_back(std::exchange(line, {}));
  }
  return lines;
}

}  // namespace redat::conf
