#include "tools/datrun/host_list.h"

#include <algorithm>
#include <iterator>
#include <sstream>
#include <stdexcept>

#include "tools/common/host_ranges.h"
#include "tools/common/number.h"
#include "tools/datrun/text_file.h"

namespace redat::datrun {
namespace {

constexpr size_t kLongestName = 255;
constexpr size_t kMostEntries = size_t{1} << 20;

std::invalid_argument not_a_host(std::string_view text) {
  const std::string shown(text.substr(0, std::min(text.find('\0'), kLongestName)));
  return std::invalid_argument("host '" + shown + (shown.size() < text.size() ? "...'" : "'") +
                               " is not NAME, NAME:RANKS or NAME slots=RANKS, with a name or an IPv4 address "
                               "and at least 1 rank");
}

Host parse_host(std::string_view text) {
  const size_t colon = text.find(':');
  Host host{std::string(text.substr(0, colon))};
  if (colon != text.npos) host.ranks = tools::to_number<size_t>(text.substr(colon + 1)).value_or(0);
  const bool bad_count = colon != text.npos && (host.ranks == 0 || host.ranks > Layout::kMaxRanks);
  // A list that passed for one name would have each host run the whole job alone. ssh would take a name with
  // a dash for an option, and a bare number is a count that has lost its host.
  const bool bad_name =
      host.name.find_first_not_of("0123456789") == std::string::npos || host.name.starts_with('-') ||
      host.name.size() > kLongestName || host.name.find_first_of("[],;=\"'") != std::string::npos ||
      std::ranges::any_of(host.name, [](uint8_t byte) { return byte <= ' ' || byte > '~'; });
  if (bad_name || bad_count) throw not_a_host(text);
  return host;
}

void add_range(const std::string& item, std::vector<Host>& hosts) {
  if (item.size() > 64 * kLongestName) throw not_a_host(item);
  std::vector<std::string> names;
  if (!tools::expand_host_range(item, kMostEntries - hosts.size(), names))
    throw std::invalid_argument("more than " + std::to_string(kMostEntries) + " hosts are named");
  for (const std::string& name : names) hosts.push_back(parse_host(name));
}

void add_line(const std::string& line, std::vector<Host>& hosts) {
  std::istringstream stream(line);
  std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  if (words.empty()) return;
  // Open MPI's limit on oversubscription.
  words.erase(std::remove_if(words.begin() + 1, words.end(),
                             [](const std::string& word) {
                               return word.starts_with("max-slots=") || word.starts_with("max_slots=");
                             }),
              words.end());
  const bool grid_engine = words.size() > 2 && words[2].find('@') != std::string::npos;
  if (words.size() > 2 && !grid_engine) throw not_a_host(line);
  if (words.size() == 1) return add_range(words[0], hosts);
  const std::string count =
      words[1].starts_with("slots=") ? words[1].substr(words[1].find('=') + 1) : words[1];
  if (!tools::to_number<size_t>(count)) throw not_a_host(line);
  add_range(words[0] + ':' + count, hosts);
}

}  // namespace

std::vector<Host> parse_hosts(std::string_view list) {
  std::vector<Host> hosts;
  for (const std::string& item : tools::split_host_list(list)) add_range(item, hosts);
  return hosts;
}

std::vector<Host> read_host_file(const std::string& path, std::chrono::seconds patience) {
  std::vector<Host> hosts;
  for (const auto& [number, line] : read_lines(path, {.most_mebibytes = 16, .patience = patience})) {
    try {
      add_line(line.substr(0, line.find('#')), hosts);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("line " + std::to_string(number) + " of '" + path + "': " + error.what());
    }
  }
  return hosts;
}

}  // namespace redat::datrun
