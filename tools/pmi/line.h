// PMI-1's wire syntax, for both ends: lines of blank-separated name=value fields.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace redat::pmi {

constexpr size_t kMaxLine = 1024;  // with its newline

struct Line {
  std::string text;       // without the newline
  bool overlong = false;  // then `text` is only the start
};

// Any text as a word that every launcher stores unchanged: other bytes than letters, digits and `.-_`
// become %XX.
std::string quote(std::string_view text);
std::string unquote(std::string_view word);

// Cuts a byte stream into lines. An overlong line is reported once, as soon as it passes the limit, and
// its rest is dropped. So memory is bounded if the caller takes every line before it appends again.
class LineSplitter {
 public:
  explicit LineSplitter(size_t max_line = kMaxLine) : max_line_(max_line) {}

  void append(std::string_view bytes) { buffer_ += bytes; }
  std::optional<Line> next();

 private:
  size_t max_line_;
  std::string buffer_;
  bool dropping_ = false;
};

// One line's fields. They point into the text, which must outlive them.
class Fields {
 public:
  // `value` and `message` take the rest of the line, blanks included.
  explicit Fields(std::string_view text);

  // Empty for a well-formed line; else one word for its fault. The fields before the fault are kept.
  std::string_view fault() const { return fault_; }
  std::optional<std::string_view> find(std::string_view name) const;
  std::string_view command() const { return find("cmd").value_or(""); }

 private:
  std::vector<std::pair<std::string_view, std::string_view>> fields_;
  std::string_view fault_;
};

}  // namespace redat::pmi
