// Splits the text of a dat.conf into lines of fields.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace redat::conf {

struct Field {
  std::string text;
  bool quoted = false;
};

struct Line {
  int number = 0;
  std::vector<Field> fields;
  bool open_quote = false;  // the last field's quote was never closed
};

// Leaves out comments and empty lines.
std::vector<Line> split_lines(std::string_view text);

}  // namespace redat::conf
