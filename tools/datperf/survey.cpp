#include "tools/datperf/survey.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <limits>

#include "tools/common/escape.h"

namespace redat::datperf {
namespace {

using std::to_string;

// A host is named once this many of its links are slow alone too.
constexpr size_t kWitnesses = 3;
constexpr size_t kMostSentences = 20;
// More findings than this that were not measured alone are only counted.
constexpr ptrdiff_t kMostUnconfirmed = 3;

template <typename Better>
double median_of(std::vector<double> values, Better better) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::nth_element(values.begin(), middle, values.end(), better);
  return *middle;
}

std::string count_of(size_t count, const std::string& noun) {
  return to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

}  // namespace

// Ranks whose sum is the round meet. The one that would meet itself takes the last rank, or rests.
std::optional<size_t> partner_in(size_t round, size_t rank, size_t ranks) {
  const size_t rounds = count_rounds(ranks);
  if (rank == rounds) return round * ((rounds + 1) / 2) % rounds;
  const size_t partner = (round + rounds - rank) % rounds;
  if (partner != rank) return partner;
  return rounds < ranks ? std::optional(rounds) : std::nullopt;
}

Speed median_speed(const std::vector<Speed>& speeds) {
  std::array<std::vector<double>, 3> figures;
  for (const Speed& speed : speeds) {
    figures[0].push_back(speed.latency_us);
    figures[1].push_back(speed.mib_per_second[0]);
    figures[2].push_back(speed.mib_per_second[1]);
  }
  return {median_of(figures[0], std::less()),
          {median_of(figures[1], std::greater()), median_of(figures[2], std::greater())}};
}

Speed better_speed(const Speed& one, const Speed& other) { return median_speed({one, other}); }

std::string figure_text(double value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f",
                value >= 99.95   ? 0
                : value >= 9.995 ? 1
                : value >= 0.1   ? 2
                                 : 4,
                value);
  return text.data();
}

Survey::Survey(std::vector<RankPlace> ranks, double factor, double latency_noise_us)
    : ranks_(std::move(ranks)), factor_(factor), latency_noise_us_(latency_noise_us) {
  std::map<std::pair<std::string, std::string>, size_t> hosts;
  std::map<std::string, size_t> namesakes;
  std::vector<const RankPlace*> places;
  for (const RankPlace& place : ranks_) {
    const auto [host, is_new] = hosts.try_emplace({place.host, place.network}, hosts.size());
    node_of_.push_back(host->second);
    if (!is_new) continue;
    places.push_back(&place);
    ++namesakes[place.host];
  }
  hosts_ = hosts.size();
  if (hosts_ == 1) {
    for (size_t rank = 0; rank < ranks_.size(); ++rank) {
      node_of_[rank] = rank;
      nodes_.push_back("rank " + to_string(rank));
    }
    return;
  }
  for (const RankPlace* place : places)
    nodes_.push_back(
        tools::escape(place->host + (namesakes[place->host] > 1 ? " (" + place->address + ")" : "")));
}

void Survey::summarize() {
  links_.clear();
  std::map<Pair, std::vector<Speed>> speeds;
  for (const auto& [ranks, result] : pairs_) {
    const bool in_order = node_of_[ranks.first] <= node_of_[ranks.second];
    const Pair ordered = in_order ? ranks : Pair(ranks.second, ranks.first);
    const Pair nodes{node_of_[ordered.first], node_of_[ordered.second]};
    Link& link = links_.try_emplace(nodes, Link{{}, ordered}).first->second;
    if (result.failure.empty()) speeds[nodes].push_back(in_order ? result.speed : reversed(result.speed));
    if (link.result.failure.empty()) link.result.failure = result.failure;
  }
  std::vector<Speed> between;
  for (const auto& [nodes, samples] : speeds) {
    const Speed& speed = links_.at(nodes).result.speed = median_speed(samples);
    if (nodes.first != nodes.second) between.insert(between.end(), {speed, reversed(speed)});
  }
  typical_ = median_speed(between);
  // One bad host of three spoils two links of the three, and so the median.
  if (hosts_ == kFewestHosts) {
    for (const Speed& speed : between) typical_ = better_speed(typical_, speed);
  }
}

double Survey::slowdown(const Speed& speed, const Speed& usual) const {
  const bool is_late = speed.latency_us > usual.latency_us + latency_noise_us_;
  return std::max({is_late ? speed.latency_us / usual.latency_us : 0,
                   usual.mib_per_second[0] / speed.mib_per_second[0],
                   usual.mib_per_second[1] / speed.mib_per_second[1]});
}

double Survey::slowdown(Pair link) const {
  const PairResult& result = links_.at(link).result;
  return result.failure.empty() ? slowdown(result.speed, typical_) : std::numeric_limits<double>::infinity();
}

bool Survey::is_slow(const Speed& speed, const Speed& usual) const {
  return slowdown(speed, usual) >= factor_;
}

// Speeds within a host are not judged: they differ with the distance between the cores.
bool Survey::is_bad(Pair link) const {
  const Link& found = links_.at(link);
  if (!found.result.failure.empty()) return true;
  return hosts_ >= kFewestHosts && link.first != link.second && found.alone != Link::Alone::fine &&
         is_slow(found.result.speed, typical_);
}

std::optional<Pair> Survey::control() const {
  std::optional<Pair> nearest;
  double least = std::numeric_limits<double>::infinity();
  for (const auto& [nodes, link] : links_) {
    if (nodes.first == nodes.second || is_bad(nodes)) continue;
    const double distance = std::abs(std::log(slowdown(nodes)));
    if (distance >= least) continue;
    least = distance;
    nearest = nodes;
  }
  return nearest;
}

std::optional<Pair> Survey::next_suspect() const {
  for (const Finding& finding : findings()) {
    if (finding.confirmed) continue;
    // The least slow first: it is the likeliest to clear a host.
    for (auto link = finding.links.rbegin(); link != finding.links.rend(); ++link) {
      const Link& found = links_.at(*link);
      if (found.alone == Link::Alone::untried && found.result.failure.empty()) return *link;
    }
  }
  return std::nullopt;
}

void Survey::revise(Pair link, const PairResult& result) {
  Link& found = links_.at(link);
  found.alone = Link::Alone::fine;
  found.result = {better_speed(found.result.speed, result.speed), result.failure};
  const bool in_order = found.ranks.first < found.ranks.second;
  PairResult& own = pairs_.at(std::minmax(found.ranks.first, found.ranks.second));
  own = {better_speed(own.speed, in_order ? result.speed : reversed(result.speed)), result.failure};
}

std::vector<Finding> Survey::findings() const {
  std::vector<Pair> bad;
  std::vector<size_t> measured(nodes_.size());
  for (const auto& [nodes, link] : links_) {
    if (is_bad(nodes)) bad.push_back(nodes);
    if (nodes.first == nodes.second) continue;
    ++measured[nodes.first];
    ++measured[nodes.second];
  }
  std::ranges::stable_sort(bad, std::greater(), [this](Pair link) { return slowdown(link); });
  std::vector<std::vector<Pair>> bad_of(nodes_.size());
  for (const Pair& link : bad) {
    if (link.first == link.second) continue;
    bad_of[link.first].push_back(link);
    bad_of[link.second].push_back(link);
  }

  // A host is at fault if three in four of its links are, and more than one.
  const auto is_at_fault = [&](size_t node) {
    return bad_of[node].size() > 1 && 4 * bad_of[node].size() >= 3 * measured[node];
  };
  std::vector<Finding> found;
  for (size_t node = 0; node < nodes_.size(); ++node) {
    if (is_at_fault(node)) found.push_back(make_finding(true, {node, node}, bad_of[node], measured[node]));
  }
  std::ranges::stable_sort(found, std::greater(),
                           [this](const Finding& host) { return slowdown(host.links.back()); });
  for (const Pair& link : bad) {
    if (link.first == link.second || !(is_at_fault(link.first) || is_at_fault(link.second)))
      found.push_back(make_finding(false, link, {link}, 1));
  }
  return found;
}

Finding Survey::make_finding(bool is_host, Pair nodes, std::vector<Pair> links, size_t measured) const {
  Finding finding{is_host, nodes, std::move(links)};
  size_t failures = 0;
  size_t witnesses = 0;
  for (const Pair& link : finding.links) {
    const Link& found = links_.at(link);
    if (!found.result.failure.empty()) ++failures;
    if (!found.result.failure.empty() || found.alone == Link::Alone::slow) ++witnesses;
  }
  finding.failed = failures != 0;
  finding.confirmed = witnesses >= std::min(kWitnesses, finding.links.size());

  const std::string& first = nodes_[nodes.first];
  if (is_host) {
    finding.text = (hosts_ > 1 ? "Host " : "Process ") + first +
                   (finding.failed ? " fails on " : " is slow on ") +
                   to_string(finding.failed ? failures : finding.links.size()) + " of its " +
                   to_string(measured) + (measured + 1 < nodes_.size() ? " measured links" : " links");
  } else {
    finding.text =
        (nodes.first == nodes.second ? "A connection within " + first
                                     : "The link between " + first + " and " + nodes_[nodes.second]) +
        (finding.failed ? " fails" : " is slow");
  }
  finding.text += ": " + evidence(finding) + '.';
  return finding;
}

std::string Survey::evidence(const Finding& finding) const {
  if (finding.failed) return tools::escape(links_.at(finding.links.front()).result.failure);
  std::vector<Speed> speeds;
  for (const Pair& link : finding.links) {
    const Speed& speed = links_.at(link).result.speed;
    speeds.push_back(link.first == finding.nodes.first ? speed : reversed(speed));
  }
  const Speed speed = median_speed(speeds);
  const std::array ends{nodes_[finding.nodes.first], nodes_[finding.nodes.second]};
  std::string text;
  // The slow figures alone; but a host's links may be slow in different ways, so that no median is.
  const double threshold = std::min(factor_, slowdown(speed, typical_));
  for (size_t from = 0; from < 2; ++from) {
    if (typical_.mib_per_second[from] / speed.mib_per_second[from] < threshold) continue;
    const std::string way = !finding.is_host ? "from " + ends[from] + " to " + ends[1 - from]
                            : from == 0      ? "out"
                                             : "in";
    text += (text.empty() ? "" : " and ") + figure_text(speed.mib_per_second[from]) + " MiB/s " + way;
  }
  if (!text.empty()) text += ", where " + figure_text(typical_.mib_per_second[0]) + " is typical";
  if (slowdown({speed.latency_us, typical_.mib_per_second}, typical_) >= threshold) {
    text += (text.empty() ? "a latency of " : "; a latency of ") + figure_text(speed.latency_us) +
            " us, where " + figure_text(typical_.latency_us) + " is typical";
  }
  return text;
}

std::vector<Finding> Survey::named() const {
  std::vector<Finding> found = findings();
  const auto unconfirmed =
      std::stable_partition(found.begin(), found.end(), std::mem_fn(&Finding::confirmed));
  if (found.end() - unconfirmed > kMostUnconfirmed) found.erase(unconfirmed, found.end());
  return found;
}

std::string Survey::doubt(size_t suspects) const {
  std::string text = to_string(suspects) +
                     " links or hosts seemed slow beside other pairs, and were not measured again alone.";
  const auto count = [this](Link::Alone alone) {
    return static_cast<size_t>(
        std::ranges::count(links_, alone, [](const auto& link) { return link.second.alone; }));
  };
  const size_t fine = count(Link::Alone::fine), slow = count(Link::Alone::slow);
  if (fine > slow) {
    text += " Of the " + to_string(fine + slow) + " links that were, " + to_string(fine) +
            " were fine, so the pairs probably compete for a switch or for CPUs.";
  }
  return text;
}

std::vector<std::string> Survey::verdict() const {
  std::vector<std::string> sentences;
  const bool is_partial = pairs_.size() < all_pairs();
  if (is_partial)
    sentences.push_back("Only " + to_string(pairs_.size()) + " of " + count_of(all_pairs(), "pair") +
                        " were measured.");
  const std::vector<Finding> listed = named();
  for (size_t i = 0; i < std::min(listed.size(), kMostSentences); ++i)
    sentences.push_back((listed[i].confirmed ? "" : "Not measured again alone: ") + listed[i].text);
  if (listed.size() > kMostSentences)
    sentences.push_back("A run with --json also lists " +
                        count_of(listed.size() - kMostSentences, "more finding") + '.');
  const size_t found = findings().size();
  if (found > listed.size()) sentences.push_back(doubt(found - listed.size()));
  if (hosts_ < kFewestHosts) {
    sentences.push_back("Speeds are not judged: that needs 3 hosts, and the job has " + to_string(hosts_) +
                        '.');
  } else if (found == 0) {
    sentences.emplace_back(is_partial ? "None of those is slow." : "No link and no host is slow.");
  }
  return sentences;
}

}  // namespace redat::datperf
