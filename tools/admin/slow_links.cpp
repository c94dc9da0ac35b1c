// What slows a job in the network: a link or a host that loses packets, or has less bandwidth than the rest.
#include <algorithm>
#include <cstdio>
#include <map>

#include "tools/admin/moving_job.h"
#include "tools/admin/wording.h"

namespace redat::admin {
namespace {

// Shares of the packets sent. A device sends again all that followed a lost packet, so less loss hurts there.
constexpr double kLossOnTcp = 0.005;
constexpr double kLossOnVerbs = 0.001;
constexpr uint64_t kFewestLost = 4;
constexpr uint64_t kFewestPackets = 20;
// How many times worse than its peers an outlier is.
constexpr double kTimesTheLoss = 5;
constexpr double kTimesSlower = 8;
// Small messages never reach a network's speed. Unless both looks found a backlog, the gap must be too wide
// for that to explain it.
constexpr double kTimesSlowerWithoutBacklog = 100;
// A link that carries less shows nothing of its bandwidth.
constexpr uint64_t kFewestBytes = 64 << 10;
constexpr uint64_t kBacklog = 8 << 10;
// Only a link that carries this share of the fullest one's bytes is its peer. A lighter load may fit a
// shaper's burst or a switch's buffer, and so seem to go at any speed.
constexpr double kComparableLoad = 0.25;
constexpr double kShortestQueue = 0.002;  // seconds
constexpr int kMostHostsNamed = 4;

// What a job sends from one address to another, over all its connections.
struct Route {
  std::string_view from;
  std::string_view to;
  size_t sender = kNobody;  // with `link`, the connection that stands for the others
  const v1::Link* link = nullptr;
  uint64_t packets = 0;
  uint64_t lost = 0;
  uint64_t bytes = 0;
  double throughput = 0;
  double busy_share = 0;
  double burst_rate = 0;
  double round_trip = 0;
  bool backlogged = false;

  double loss() const {
    return static_cast<double>(lost) / static_cast<double>(std::max<uint64_t>(packets, 1));
  }
  // Bytes a second, while it has any to send.
  double speed() const { return throughput / std::max(busy_share, 0.001); }
  double top_speed() const { return std::max(speed(), burst_rate); }
  // TCP also counts itself busy while a delayed acknowledgement is due. Its bursts are then far faster than
  // that.
  bool is_full() const { return busy_share >= 0.3 && burst_rate <= 16 * speed(); }
  bool touches(std::string_view address) const { return from == address || to == address; }
  bool carries_data() const { return bytes >= kFewestBytes && bytes >= 256 * packets; }
};
using Routes = std::vector<const Route*>;

// What the better quarter of the values achieve. Most links may be bad, as when one host of three is.
template <class Better>
double better_quartile(std::vector<double> values, Better better) {
  if (values.empty()) return 0;
  const auto quartile = values.begin() + (std::ssize(values) - 1) / 4;
  std::ranges::nth_element(values, quartile, better);
  return *quartile;
}

std::string speed_text(double bytes_per_second) {
  const double mebibytes = bytes_per_second / (1 << 20);
  char text[32] = "";
  std::snprintf(text, sizeof text, "%.*f MiB/s", mebibytes < 0.1 ? 2 : mebibytes < 10 ? 1 : 0, mebibytes);
  return text;
}

bool is_lossy(const Route& route, double least) { return route.lost >= kFewestLost && route.loss() >= least; }

double usual_loss(const Routes& routes) {
  std::vector<double> losses;
  for (const Route* route : routes) losses.push_back(route->loss());
  return better_quartile(losses, std::less());
}

// "3% of its packets (120 of 4000)"
std::string loss_text(const Routes& routes, const char* whose) {
  Route sum;
  for (const Route* route : routes) {
    sum.packets += route->packets;
    sum.lost += route->lost;
  }
  return percent(sum.loss()) + " of " + whose + " packets (" + std::to_string(sum.lost) + " of " +
         std::to_string(sum.packets) + ')';
}

// Some bad routes, and the words for them.
struct Culprit {
  Routes routes;
  std::string subject;   // "n1 to n3", or "every link of n2"
  std::string likewise;  // further routes, which no host has in common
  std::string what_to_check;
  bool is_plural = false;
  std::string_view host = {};  // its address, if the culprit is a host
};

class Network {
 public:
  explicit Network(MovingJob& job) : job_(job) {
    job.each_moving_end([this](size_t node, const WaitGraph::End& end) { add(node, end); });
    for (const auto& entry : host_names_) ++addresses_of_host_[entry.second];
  }

  // A link that is too narrow also drops packets, once its queue is full. The queue tells the two apart.
  void run() {
    const Routes loaded = where([](const Route& route) { return route.carries_data(); });
    const Routes counted = where([](const Route& route) { return route.packets >= kFewestPackets; });
    const double loss = usual_loss(counted);
    Routes narrow = find_narrow(loaded), lossy;
    std::erase_if(narrow,
                  [&](const Route* route) { return is_lossy(*route, kLossOnTcp) && !is_queued(*route); });
    std::ranges::stable_sort(narrow, std::less(), &Route::speed);
    const std::vector<Culprit> bottlenecks = culprits_among(narrow, loaded);
    const std::set<const Route*> explained(narrow.begin(), narrow.end());
    std::ranges::copy_if(counted, std::back_inserter(lossy), [&](const Route* route) {
      return is_lossy(*route, std::max(kLossOnTcp, kTimesTheLoss * loss)) && !explained.contains(route) &&
             std::ranges::none_of(bottlenecks, [&](const Culprit& one) { return route->touches(one.host); });
    });
    std::ranges::stable_sort(lossy, std::greater(), &Route::loss);
    for (const Culprit& culprit : culprits_among(lossy, counted)) report_loss(culprit, loss);
    for (const Culprit& culprit : bottlenecks) report_narrow(culprit);
    if (lossy.empty() && loss >= kLossOnTcp)
      job_.remarks.push_back("the links retransmit " + loss_text(counted, "their"));
  }

 private:
  void add(size_t node, const WaitGraph::End& end) {
    const v1::Link& link = *end.link;
    const std::string_view from = host_of(link.local_address()), to = host_of(link.remote_address());
    host_names_[from] = job_.nodes[node].owner.host();
    const v1::Delivery& delivery = link.motion().delivery();
    if (!(delivery.seconds() > 0) || from == to || link.host_only() ||
        job_.lacking_processor.contains(node) || job_.lacking_processor.contains(end.peer))
      return;
    Route& route = routes_.try_emplace({from, to}, Route{from, to}).first->second;
    if (route.link == nullptr || delivery.packets() > route.link->motion().delivery().packets()) {
      route.sender = node;
      route.link = &link;
      route.round_trip = delivery.round_trip_seconds();
    }
    route.packets += delivery.packets();
    route.lost += delivery.lost_packets();
    route.bytes += delivery.bytes();
    route.throughput += static_cast<double>(delivery.bytes()) / delivery.seconds();
    route.busy_share =
        std::max(route.busy_share, std::min(1.0, delivery.busy_seconds() / delivery.seconds()));
    route.burst_rate = std::max(route.burst_rate, static_cast<double>(delivery.burst_rate()));
    route.backlogged |= delivery.backlog() >= kBacklog;
  }

  template <class Predicate>
  Routes where(const Predicate& holds) const {
    Routes found;
    for (const auto& entry : routes_) {
      if (holds(entry.second)) found.push_back(&entry.second);
    }
    return found;
  }

  bool is_queued(const Route& route) const {
    return route.round_trip >= std::max(kShortestQueue, 2 * usual_round_trip_);
  }

  Routes find_narrow(const Routes& loaded) {
    double fullest = 0;
    for (const Route* route : loaded) fullest = std::max(fullest, route->is_full() ? route->throughput : 0);
    std::vector<double> speeds, round_trips;
    for (const Route* route : loaded) {
      if (route->throughput >= kComparableLoad * fullest) speeds.push_back(route->top_speed());
      round_trips.push_back(route->round_trip);
    }
    usual_speed_ = better_quartile(speeds, std::greater());
    usual_round_trip_ = better_quartile(round_trips, std::less());

    Routes narrow;
    std::map<std::string_view, double> from_host, to_host;
    for (const Route* route : loaded) {
      if (!route->is_full() || kTimesSlower * route->top_speed() > usual_speed_) continue;
      narrow.push_back(route);
      from_host[route->from] += route->speed();
      to_host[route->to] += route->speed();
    }
    // Links may be slow only because they share a fast port, as when all hosts send to one.
    std::erase_if(narrow, [&](const Route* route) {
      const double port = std::max({route->top_speed(), from_host[route->from], to_host[route->to]});
      return (route->backlogged ? kTimesSlower : kTimesSlowerWithoutBacklog) * port > usual_speed_;
    });
    return narrow;
  }

  // A host goes by its name, unless that stands for several addresses.
  std::string name_at(std::string_view address) const {
    const auto host = host_names_.find(address);
    return std::string(host != host_names_.end() && addresses_of_host_.at(host->second) == 1 ? host->second
                                                                                             : address);
  }

  // A host is at fault if most of its links in one direction are bad, and several. Takes those out of `bad`.
  std::optional<Culprit> take_worst_host(Routes& bad, const Routes& all) const {
    struct Count {
      size_t bad = 0;
      size_t all = 0;
      bool is_most() const { return bad >= 2 && 2 * bad > all; }
    };
    std::map<std::string_view, std::pair<Count, Count>> hosts;  // from it, and to it
    for (const Route* route : all) ++hosts[route->from].first.all, ++hosts[route->to].second.all;
    for (const Route* route : bad) ++hosts[route->from].first.bad, ++hosts[route->to].second.bad;
    const auto weight = [](const auto& host) {
      const auto& [from, to] = host.second;
      return from.is_most() || to.is_most() ? from.bad + to.bad : 0;
    };
    const auto worst = std::ranges::max_element(hosts, {}, weight);
    if (worst == hosts.end() || weight(*worst) == 0) return std::nullopt;

    const std::string_view address = worst->first;
    const auto& [from, to] = worst->second;
    const size_t count = weight(*worst), of = (from.bad != 0 ? from.all : 0) + (to.bad != 0 ? to.all : 0);
    Culprit culprit;
    culprit.host = address;
    culprit.is_plural = count != of;
    culprit.subject =
        (count == of ? "every link " : std::to_string(count) + " of the " + std::to_string(of) + " links ") +
        (to.bad == 0     ? "from "
         : from.bad == 0 ? "to "
                         : "of ") +
        name_at(address);
    culprit.what_to_check = "the interface of " + name_at(address) + ", its cable and its switch port";
    const auto touches = [&](const Route* route) { return route->touches(address); };
    std::ranges::copy_if(bad, std::back_inserter(culprit.routes), touches);
    std::erase_if(bad, touches);
    return culprit;
  }

  // `bad` has the worst first.
  std::vector<Culprit> culprits_among(Routes bad, const Routes& all) const {
    std::vector<Culprit> culprits;
    for (int named = 0; named < kMostHostsNamed; ++named) {
      std::optional<Culprit> host = take_worst_host(bad, all);
      if (!host) break;
      culprits.push_back(std::move(*host));
    }
    if (bad.empty()) return culprits;
    std::vector<std::string> names;
    for (const Route* route : bad) names.push_back(name_at(route->from) + " to " + name_at(route->to));
    culprits.push_back({{bad.front()},
                        names.front(),
                        names.size() > 1 ? "; likewise " + listed(std::span(names).subspan(1)) : "",
                        "the switches and cables on the way from " + names.front()});
    return culprits;
  }

  void report(v1::Cause cause, const Culprit& culprit, const std::string& what, const std::string& remedy) {
    std::vector<size_t> senders;
    std::set<size_t> seen;
    for (const Route* route : culprit.routes) {
      if (seen.insert(route->sender).second) senders.push_back(route->sender);
    }
    job_.slowdowns.push_back({cause, senders, culprit.subject + ' ' + what + culprit.likewise,
                              "Check " + culprit.what_to_check + remedy, culprit.routes.front()->link});
  }

  void report_loss(const Culprit& culprit, double usual) {
    report(v1::CAUSE_PACKET_LOSS, culprit,
           (culprit.is_plural ? "retransmit " + loss_text(culprit.routes, "their")
                              : "retransmits " + loss_text(culprit.routes, "its")) +
               ", against " + percent(usual) + " on other links",
           " for errors and drops; `ip -s link` counts a host's own.");
  }

  // A host sends and receives at once, so its speed is that of its busier direction.
  void report_narrow(const Culprit& culprit) {
    std::map<std::string_view, double> sent, received;
    double speed = 0;
    for (const Route* route : culprit.routes)
      speed =
          std::max({speed, sent[route->from] += route->throughput, received[route->to] += route->throughput});
    report(v1::CAUSE_BANDWIDTH, culprit,
           std::string(culprit.is_plural ? "are" : "is") + " limited by the network, at " +
               speed_text(speed) + (culprit.routes.size() > 1 ? " in all" : "") +
               ", while other links reach " + speed_text(usual_speed_),
           " for a low speed, a shaper or other traffic; `ethtool` and `tc qdisc` show a host's own.");
  }

  MovingJob& job_;
  std::map<std::pair<std::string_view, std::string_view>, Route> routes_;
  std::map<std::string_view, std::string_view> host_names_;  // by address
  std::map<std::string_view, size_t> addresses_of_host_;
  double usual_speed_ = 0;
  double usual_round_trip_ = 0;
};

// A device counts for its whole port, so it can name a host, and no link.
void find_lossy_devices(MovingJob& job) {
  std::map<size_t, Route> by_host;
  job.each_moving_end([&](size_t node, const WaitGraph::End& end) {
    const v1::Delivery& delivery = job.hosts[job.nodes[node].host].devices().delivery();
    if (end.link->motion().transport() != "verbs" || delivery.packets() < kFewestPackets) return;
    by_host.try_emplace(job.nodes[node].host,
                        Route{{}, {}, node, end.link, delivery.packets(), delivery.lost_packets()});
  });
  Routes hosts;
  for (const auto& entry : by_host) hosts.push_back(&entry.second);
  const double usual = usual_loss(hosts);
  const auto worst = std::ranges::max_element(hosts, {}, &Route::loss);
  if (worst == hosts.end() || !is_lossy(**worst, std::max(kLossOnVerbs, kTimesTheLoss * usual))) return;
  const std::string& host = job.nodes[(*worst)->sender].owner.host();
  job.slowdowns.push_back({v1::CAUSE_PACKET_LOSS,
                           {(*worst)->sender},
                           "the RDMA ports of " + host + " retransmit " + loss_text({*worst}, "their") +
                               ", against " + percent(usual) + " on other hosts",
                           "Check the cable and the switch port of " + host +
                               "; on InfiniBand, `datctl fabric ports` there counts their errors.",
                           (*worst)->link});
}

}  // namespace

void find_slow_links(MovingJob& job) {
  Network(job).run();
  find_lossy_devices(job);
}

}  // namespace redat::admin
