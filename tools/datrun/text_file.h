// Reads the files that users give datrun, however an editor saved them.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

namespace redat::datrun {

struct TextLine {
  size_t number;
  std::string text;  // without the blanks round it
};

// The lines that are not blank. The text is UTF-8, or UTF-16 with a byte-order mark; other bytes pass as they
// are.
std::vector<TextLine> text_lines(std::string bytes);

struct FileRules {
  size_t most_mebibytes;
  std::chrono::seconds patience;  // with a pipe that has not ended
  bool secret = false;            // refuse a file that everybody may read, or that others may change
};

// Throws std::invalid_argument, which names the file.
std::vector<TextLine> read_lines(const std::string& path, const FileRules& rules);

}  // namespace redat::datrun
