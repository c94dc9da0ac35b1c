// The figures of `datperf pairs`, and what they say about the links and the hosts.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace redat::datperf {

using Pair = std::pair<size_t, size_t>;  // the lower first

// In each round of a round-robin every rank has at most one partner, and over the rounds it has each once.
inline size_t count_rounds(size_t ranks) { return ranks - 1 + ranks % 2; }
std::optional<size_t> partner_in(size_t round, size_t rank, size_t ranks);

struct Speed {
  double latency_us = 0;
  std::array<double, 2> mib_per_second{};  // from the first of the pair, and from the second
};

struct PairResult {
  Speed speed{};
  std::string failure{};  // if set, there is no speed
};

struct RankPlace {
  std::string host;
  std::string network;  // tells apart hosts of one name
  std::string address;
};

// What lies between two nodes. A node is a host, or a rank if the job has only one host.
struct Link {
  // How it fared with no other pair running.
  enum class Alone : uint8_t { untried, slow, fine };

  PairResult result;  // the medians of its pairs of ranks, or the first failure among them
  Pair ranks;         // the pair that stands for it, with the first node's rank first
  Alone alone = Alone::untried;
};

struct Finding {
  bool is_host = false;
  Pair nodes;               // a host is given twice
  std::vector<Pair> links;  // the bad ones, the worst first
  bool failed = false;
  bool confirmed = false;  // by a failure, or by measuring alone
  std::string text{};      // one sentence, safe to print
};

class Survey {
 public:
  // A figure is slow if it is `factor` times worse than the typical one. A latency must also exceed that by
  // `latency_noise_us`.
  Survey(std::vector<RankPlace> ranks, double factor, double latency_noise_us);

  void record(Pair ranks, PairResult result) { pairs_[ranks] = std::move(result); }
  // Makes the links and the typical speed from the pairs so far.
  void summarize();

  // The next link to measure alone, if a finding still rests on too few that were.
  std::optional<Pair> next_suspect() const;
  // A link of typical speed, to hold a suspect against.
  std::optional<Pair> control() const;
  bool is_slow(const Speed& speed, const Speed& usual) const;
  void confirm(Pair link) { links_.at(link).alone = Link::Alone::slow; }
  // `result` replaces the link's figures where it is better, or if it is a failure.
  void revise(Pair link, const PairResult& result);

  // Hosts come first, and then the links that no host explains; each kind has its worst first.
  std::vector<Finding> findings() const;
  // Those that the verdict names: the confirmed ones, and then the others if they are few.
  std::vector<Finding> named() const;
  // The findings in words, or why there are none.
  std::vector<std::string> verdict() const;

  const std::vector<RankPlace>& ranks() const { return ranks_; }
  size_t node_of(size_t rank) const { return node_of_[rank]; }
  // Their names, safe to print.
  const std::vector<std::string>& nodes() const { return nodes_; }
  size_t hosts() const { return hosts_; }
  const std::map<Pair, PairResult>& pairs() const { return pairs_; }
  size_t all_pairs() const { return ranks_.size() * (ranks_.size() - 1) / 2; }
  const std::map<Pair, Link>& links() const { return links_; }
  // Of the links between two nodes; both directions have the same bandwidth.
  const Speed& typical() const { return typical_; }
  double latency_noise_us() const { return latency_noise_us_; }
  double factor() const { return factor_; }

 private:
  // With fewer hosts, a link has no peers.
  static constexpr size_t kFewestHosts = 3;

  double slowdown(const Speed& speed, const Speed& usual) const;
  double slowdown(Pair link) const;
  bool is_bad(Pair link) const;
  Finding make_finding(bool is_host, Pair nodes, std::vector<Pair> links, size_t measured) const;
  std::string doubt(size_t suspects) const;
  std::string evidence(const Finding& finding) const;

  std::vector<RankPlace> ranks_;
  double factor_;
  double latency_noise_us_;
  std::vector<size_t> node_of_;
  std::vector<std::string> nodes_;
  size_t hosts_ = 0;
  std::map<Pair, PairResult> pairs_;
  std::map<Pair, Link> links_;
  Speed typical_;
};

// The median of each figure; of two middle ones, the better. Zeros if there are none.
Speed median_speed(const std::vector<Speed>& speeds);
Speed better_speed(const Speed& one, const Speed& other);
// The same speed as the other end sees it.
inline Speed reversed(const Speed& speed) {
  return {speed.latency_us, {speed.mib_per_second[1], speed.mib_per_second[0]}};
}

// Three significant digits, or all the whole ones.
std::string figure_text(double value);

}  // namespace redat::datperf
