// What the starter and its agents say to each other, through the standard streams of ssh or srun.
// docs/wire-formats.md describes it. Free of I/O.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace redat::datrun {

inline constexpr std::string_view kRecordVersion = "1";
// srun merges its tasks' output, and keeps a line whole only up to 1,024 bytes. Escapes may double the text.
constexpr size_t kLongestReport = 480;

struct Record {
  enum class Kind : char {
    // To the agents: the briefing, from `version` to `start`, and then orders.
    version = 'V',
    place = 'P',
    directory = 'D',
    umask = 'U',
    variable = 'E',
    terminal = 'T',
    argument = 'A',
    start = 'G',
    input = 'I',
    signal = 'S',
    no_reader = 'C',
    // To the starter.
    hello = 'h',
    out = 'o',
    err = 'e',
    input_taken = 'a',
    reason = 'r',
    status = 'x',
  };

  Kind kind;
  size_t host = 0;
  std::string text{};

  // One line.
  std::string encode() const;
};

// Finds the records in a stream, among whatever a login shell prints.
class RecordReader {
 public:
  void append(std::string_view bytes);
  std::optional<Record> next();
  // The end of the text that was not a record.
  std::string stray() const { return stray_ + pending_.substr(taken_); }

 private:
  std::string pending_;
  size_t taken_ = 0;
  std::string stray_;
};

// Appends, but keeps only as much of the end as a message has room for.
void keep_tail(std::string& tail, std::string_view more);

}  // namespace redat::datrun
