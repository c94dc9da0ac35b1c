#include "tools/datrun/layout.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <map>
#include <stdexcept>

namespace redat::datrun {

using std::to_string;

namespace {

void keep_first_ranks(std::vector<Host>& hosts, size_t ranks) {
  size_t kept = 0;
  for (; kept < hosts.size() && ranks > 0; ++kept) {
    hosts[kept].ranks = std::min(hosts[kept].ranks, ranks);
    ranks -= std::max<size_t>(hosts[kept].ranks, 1);
  }
  hosts.resize(kept);
}

}  // namespace

std::string describe_host(size_t index, const std::string& name) {
  return "host " + to_string(index) + " (" + name + ")";
}

Layout Layout::by_name(std::vector<Host> hosts, std::optional<size_t> ranks, size_t fanout,
                       bool may_leave_out) {
  std::map<std::string, size_t> places;
  const auto place_of = [&places](const Host& host) {
    return places.try_emplace(boost::to_lower_copy(host.name), places.size()).first->second;
  };
  size_t room = 0;
  for (const Host& host : hosts) {
    place_of(host);
    room += std::max<size_t>(host.ranks, 1);
  }
  // A list with repeats has an entry for each core.
  if (!ranks && places.size() < hosts.size()) ranks = room;
  if (may_leave_out && ranks && *ranks < room) keep_first_ranks(hosts, *ranks);
  const Layout entries(std::move(hosts), ranks, fanout);
  std::vector<Host> merged;
  for (const Host& entry : entries.hosts()) {
    const size_t place = place_of(entry);
    if (place == merged.size()) merged.push_back({entry.name});
    merged[place].ranks += entry.ranks;
  }
  return {std::move(merged), std::nullopt, fanout};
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

std::string Layout::process_mapping() const {
  std::string text = "(vector";
  for (size_t first = 0, end = 0; first < hosts_.size(); first = end) {
    while (end < hosts_.size() && hosts_[end].ranks == hosts_[first].ranks) ++end;
    text +=
        ",(" + to_string(first) + ',' + to_string(end - first) + ',' + to_string(hosts_[first].ranks) + ')';
  }
  return text + ')';
}

std::string Layout::ranks_by_host() const {
  std::string text;
  for (const Host& host : hosts_) {
    text += to_string(host.name.size()) + ' ' + host.name + ' ';
    for (size_t rank = 0; rank < host.ranks; ++rank) text += to_string(host.first_rank + rank) + ',';
    text += ' ';
  }
  return text;
}

std::string Layout::canonical() const {
  std::string text = to_string(fanout_);
  for (const Host& host : hosts_) text += ',' + host.name + ':' + to_string(host.ranks);
  return text;
}

}  // namespace redat::datrun
