#include "tools/datrun/record.h"

#include <algorithm>
#include <utility>

#include "tools/common/number.h"

namespace redat::datrun {
namespace {

constexpr std::string_view kMark = "@datrun ";
constexpr size_t kLongestLine = size_t{1} << 20;  // the kernel allows an argument or a variable 128 KiB

std::optional<Record> decode(std::string_view line) {
  if (!line.starts_with(kMark)) return std::nullopt;
  line.remove_prefix(kMark.size());
  const size_t blank = line.find(' ');
  const std::optional<size_t> host = tools::to_number<size_t>(line.substr(0, blank));
  if (!host || blank == line.npos || blank + 1 == line.size()) return std::nullopt;
  Record record{static_cast<Record::Kind>(line[blank + 1]), *host};
  for (size_t at = blank + 2; at < line.size(); ++at) {
    const bool escaped = line[at] == '\\' && at + 1 < line.size();
    if (escaped) ++at;
    record.text += escaped && line[at] == 'n' ? '\n' : line[at];
  }
  return record;
}

}  // namespace

std::string Record::encode() const {
  std::string line = std::string(kMark) + std::to_string(host) + ' ' + static_cast<char>(kind);
  for (const char byte : text) {
    if (byte == '\n' || byte == '\\') line += '\\';
    line += byte == '\n' ? 'n' : byte;
  }
  return line + '\n';
}

void RecordReader::append(std::string_view bytes) {
  pending_.erase(0, std::exchange(taken_, 0));
  if (pending_.size() > kLongestLine) keep_tail(stray_, std::exchange(pending_, {}));
  pending_ += bytes;
}

std::optional<Record> RecordReader::next() {
  for (size_t end = 0; (end = pending_.find('\n', taken_)) != std::string::npos;) {
    const std::string_view line(&pending_[taken_], end + 1 - taken_);
    taken_ = end + 1;
    if (std::optional<Record> record = decode(line.substr(0, line.size() - 1))) return record;
    keep_tail(stray_, line);
  }
  return std::nullopt;
}

void keep_tail(std::string& tail, std::string_view more) {
  constexpr size_t kLongest = 600;
  tail += more;
  tail.erase(0, tail.size() - std::min(tail.size(), kLongest));
}

}  // namespace redat::datrun
