#include "tools/datrun/text_file.h"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <stdexcept>

#include "conf/dat_conf.h"
#include "tools/common/unique_fd.h"

namespace redat::datrun {
namespace {

std::string as_utf8(std::string bytes) {
  const bool little_endian = bytes.starts_with("\xff\xfe");
  if (!little_endian && !bytes.starts_with("\xfe\xff")) return bytes;
  std::u16string units;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const auto first = static_cast<uint8_t>(bytes[at]), second = static_cast<uint8_t>(bytes[at + 1]);
    units += static_cast<char16_t>(little_endian ? second << 8 | first : first << 8 | second);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

std::string read_bytes(const std::string& path, const FileRules& rules) {
  using std::chrono::steady_clock;
  const auto refusal = [&path](const std::string& why) {
    return std::invalid_argument("cannot read '" + path + "': " + why);
  };
  const auto failure = [&refusal] { return refusal(std::generic_category().message(errno)); };

  // A FIFO's open would wait for a writer with no deadline. A regular file takes as long as its storage
  // needs.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw failure();
  const bool regular = S_ISREG(status.st_mode);
  const tools::UniqueFd file(
      open(path.c_str(), O_RDONLY | O_NOCTTY | O_CLOEXEC | (regular ? 0 : O_NONBLOCK)));
  if (!file) throw failure();

  const steady_clock::time_point deadline = steady_clock::now() + rules.patience;
  std::string bytes;
  for (std::array<char, 16 << 10> block;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_clock::now());
    pollfd ready{file.get(), POLLIN, 0};
    if (!regular && (left.count() <= 0 || poll(&ready, 1, static_cast<int>(left.count())) == 0))
      throw refusal("it did not end within " + std::to_string(rules.patience.count()) +
                    " s (see --join-timeout)");
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count == 0) break;
    if (count < 0 && errno != EAGAIN) throw failure();
    if (count > 0) bytes.append(block.data(), static_cast<size_t>(count));
    if (bytes.size() > rules.most_mebibytes << 20)
      throw refusal("it is larger than " + std::to_string(rules.most_mebibytes) + " MiB");
  }
  // With an ACL, the group's bits bound what any named user or group may do.
  if (rules.secret && regular && (status.st_mode & (S_IROTH | S_IWOTH | S_IWGRP)) != 0) {
    throw std::invalid_argument(
        "'" + path + "' holds a secret, but " +
        ((status.st_mode & S_IROTH) != 0 ? "everybody may read it" : "others may change it") +
        "; run chmod g-w,o= on it");
  }
  return bytes;
}

}  // namespace

std::vector<TextLine> text_lines(std::string bytes) {
  std::string text = as_utf8(std::move(bytes));
  // Joining two files leaves a byte-order mark in the middle, and pasting brings no-break spaces.
  for (const char* const blank : {"\ufeff", "\u00a0"}) boost::replace_all(text, blank, " ");
  std::vector<TextLine> lines;
  std::string_view rest = text;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string_view row = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(row.size());
    rest.remove_prefix(std::min<size_t>(rest.size(), rest.starts_with("\r\n") ? 2 : 1));
    if (const std::string_view line = conf::trimmed(row); !line.empty())
      lines.push_back({number, std::string(line)});
  }
  return lines;
}

std::vector<TextLine> read_lines(const std::string& path, const FileRules& rules) {
  return text_lines(read_bytes(path, rules));
}

}  // namespace redat::datrun
