#include "tools/datrun/layout.h"

#include <algorithm>
#include <stdexcept>

#include "tools/common/number.h"

namespace redat::datrun {

using std::to_string;

Host parse_host(std::string_view text) {
  constexpr size_t kLongestName = 255;
  const size_t colon = text.find(':');
  Host host{std::string(text.substr(0, colon))};
  if (colon != text.npos) host.ranks = tools::to_number<size_t>(text.substr(colon + 1)).value_or(0);
  const bool bad_count = colon != text.npos && (host.ranks == 0 || host.ranks > Layout::kMaxRanks);
  // A list that passed for one name would have each host run the whole job alone.
  const bool bad_name =
      host.name.empty() || host.name.size() > kLongestName ||
      host.name.find_first_of("[],;\"'") != std::string::npos ||
      std::ranges::any_of(host.name, [](uint8_t byte) { return byte <= ' ' || byte > '~'; });
  if (bad_name || bad_count) {
    const std::string shown(text.substr(0, std::min(text.find('\0'), kLongestName)));
    throw std::invalid_argument(
        "host '" + shown + (shown.size() < text.size() ? "...'" : "'") +
        " is not NAME or NAME:RANKS, with a name or an IPv4 address and at least 1 rank");
  }
  return host;
}

Layout::Layout(std::vector<Host> hosts, std::optional<size_t> ranks, size_t fanout)
    : hosts_(std::move(hosts)), fanout_(fanout) {
  if (hosts_.empty()) throw std::invalid_argument("the list of hosts is empty");
  size_t counted = 0;
  size_t sharers = 0;
  for (const Host& host : hosts_) {
    counted += host.ranks;
    if (host.ranks == 0) ++sharers;
  }
  if (!ranks && sharers > 0) throw std::invalid_argument("give the number of ranks with -n");
  const size_t total = ranks.value_or(counted);
  if (total > kMaxRanks) throw std::invalid_argument("a job has at most " + to_string(kMaxRanks) + " ranks");
  if (total < counted + sharers || (sharers == 0 && total != counted)) {
    throw std::invalid_argument("-n is " + to_string(total) + ", but the hosts take " +
                                (sharers > 0 ? "at least " : "") + to_string(counted + sharers) + " ranks");
  }
  size_t unplaced = total - counted;
  size_t next_rank = 0;
  for (Host& host : hosts_) {
    if (host.ranks == 0 && sharers > 0) {
      host.ranks = (unplaced + sharers - 1) / sharers;
      unplaced -= host.ranks;
      --sharers;
    }
    host.first_rank = next_rank;
    next_rank += host.ranks;
  }
}

std::optional<size_t> Layout::parent(size_t host) const {
  if (host == 0) return std::nullopt;
  return (host - 1) / fanout_;
}

std::vector<size_t> Layout::children(size_t host) const {
  std::vector<size_t> found;
  const size_t first = host * fanout_ + 1;
  for (size_t child = first; child < std::min(first + fanout_, hosts_.size()); ++child)
    found.push_back(child);
  return found;
}

std::string Layout::describe(size_t host) const {
  return "host " + to_string(host) + " (" + hosts_.at(host).name + ")";
}

std::string Layout::process_mapping() const {
  std::string text = "(vector";
  for (size_t first = 0, end = 0; first < hosts_.size(); first = end) {
    while (end < hosts_.size() && hosts_[end].ranks == hosts_[first].ranks) ++end;
    text +=
        ",(" + to_string(first) + ',' + to_string(end - first) + ',' + to_string(hosts_[first].ranks) + ')';
  }
  return text + ')';
}

std::string Layout::canonical() const {
  std::string text = to_string(fanout_);
  for (const Host& host : hosts_) text += ',' + host.name + ':' + to_string(host.ranks);
  return text;
}

}  // namespace redat::datrun
