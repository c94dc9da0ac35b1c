// What slows a job at one of its processes: a lack of processor, of receives, or of a faster transport.
#include <algorithm>
#include <map>

#include "tools/admin/moving_job.h"
#include "tools/admin/shortfall.h"
#include "tools/admin/wording.h"

namespace redat::admin {
namespace {

// Shares of the time between the looks.
constexpr double kThrottledDelay = 0.25;
constexpr double kCrowdedDelay = 0.35;
constexpr double kOwnCore = 0.8;
constexpr double kStarved = 0.2;
constexpr double kComputing = 0.5;
// Of a cgroup's periods.
constexpr double kThrottledPeriods = 0.5;
// A process that keeps this many receives, and still runs out, consumes more slowly than its peers send. More
// receives would not help it.
constexpr uint32_t kEnoughReceives = 16;
constexpr uint32_t kFarMoreReceives = 4;  // a factor
constexpr uint64_t kFewestMisses = 5;

const v1::ProcessMotion& motion_of(const MovingJob& job, size_t node) {
  return job.nodes[node].process->motion();
}

double delayed_share(const v1::ProcessMotion& motion) {
  return std::min(1.0, motion.delayed_seconds() / motion.seconds());
}

// They are outliers if at least a quarter of the job does better.
bool are_outliers(size_t count, const MovingJob& job) { return 4 * count <= 3 * job.members.size(); }

// "rank 3 (pid 812 on n2) WHAT; likewise rank 4"
std::string about(const std::vector<size_t>& culprits, const std::string& what, const MovingJob& job) {
  std::vector<std::string> others;
  for (const size_t culprit : std::span(culprits).subspan(1))
    others.push_back(short_name(job.nodes[culprit].owner));
  return name_of(job.nodes[culprits.front()].owner) + ' ' + what +
         (others.empty() ? "" : "; likewise " + listed(others));
}

// The nodes of a map, highest score first.
template <class Value, class Score>
std::vector<size_t> worst_first(const std::map<size_t, Value>& by_node, const Score& score) {
  std::vector<size_t> order;
  order.reserve(by_node.size());
  for (const auto& entry : by_node) order.push_back(entry.first);
  std::ranges::stable_sort(order, std::greater(), [&](size_t node) { return score(by_node.at(node)); });
  return order;
}

void find_throttled(MovingJob& job) {
  std::map<size_t, double> delays;
  size_t under_quota = 0;
  for (const size_t member : job.members) {
    const v1::ProcessMotion& motion = motion_of(job, member);
    if (motion.throttled_share() < kThrottledPeriods) continue;
    ++under_quota;
    if (delayed_share(motion) >= kThrottledDelay) delays[member] = delayed_share(motion);
  }
  if (delays.empty()) return;
  const std::vector<size_t> culprits = worst_first(delays, std::identity());
  job.lacking_processor.insert(culprits.begin(), culprits.end());
  if (!are_outliers(under_quota, job))
    return job.remarks.push_back("a cgroup's quota throttles " +
                                 counted(under_quota, "process", "processes"));
  const v1::ProcessMotion& worst = motion_of(job, culprits.front());
  job.slowdowns.push_back(
      {v1::CAUSE_THROTTLED, culprits,
       about(culprits,
             "is throttled by its cgroup to " + percent(worst.quota()) +
                 " of a core, and is kept from running " + percent(delayed_share(worst)) + " of the time",
             job),
       "Raise the CPU quota of " + worst.cgroup() + " on " + job.nodes[culprits.front()].owner.host() +
           ": its cpu.max or cpu.cfs_quota_us, or its container's limit."});
}

// On an oversubscribed host every process waits, and unevenly. So most of the job must have whole cores.
void find_crowded(MovingJob& job) {
  std::map<size_t, double> delays;
  size_t with_own_core = 0;
  for (const size_t member : job.members) {
    const v1::ProcessMotion& motion = motion_of(job, member);
    if (motion.running_seconds() >= kOwnCore * motion.seconds()) {
      ++with_own_core;
    } else if (delayed_share(motion) >= kCrowdedDelay && !job.lacking_processor.contains(member)) {
      delays[member] = delayed_share(motion);
    }
  }
  if (delays.empty() || with_own_core < 2 || 2 * with_own_core < job.members.size()) return;
  const std::vector<size_t> culprits = worst_first(delays, std::identity());
  job.lacking_processor.insert(culprits.begin(), culprits.end());
  const v1::Owner& worst = job.nodes[culprits.front()].owner;
  job.slowdowns.push_back(
      {v1::CAUSE_CROWDED_CORE, culprits,
       about(culprits,
             "waits for a core " + percent(delays[culprits.front()]) + " of the time, while " +
                 std::to_string(with_own_core) + " of its peers have one each",
             job),
       "See what shares its core with `taskset -cp " + std::to_string(worst.pid()) + "` and `top` on " +
           worst.host() + '.'});
}

// An SRQ on verbs does not show its receives, so it is suspected after all that are seen to be few.
uint32_t receives_kept(const v1::LinkMotion& motion) {
  return motion.has_receives() ? motion.receives() : kEnoughReceives - 1;
}

bool receives_on_verbs(const v1::LinkMotion& motion) {
  return motion.transport() == "verbs" && motion.messages() > 0;
}

// A device counts misses for its whole port. They are laid on the endpoints there that keep the fewest
// receives.
std::map<size_t, uint32_t> fewest_receives_by_host(const MovingJob& job) {
  std::map<size_t, uint32_t> fewest;
  job.each_moving_end([&](size_t node, const WaitGraph::End& end) {
    const size_t host = job.nodes[node].host;
    if (!receives_on_verbs(end.link->motion()) || job.hosts[host].devices().missed_receives() < kFewestMisses)
      return;
    uint32_t& least = fewest.try_emplace(host, UINT32_MAX).first->second;
    least = std::min(least, receives_kept(end.link->motion()));
  });
  return fewest;
}

// A process that keeps about as many receives as its peers do, and is busy, differs from them in its work
// alone. The count of one endpoint is rough, since it includes an equal share of the EVD's unread events,
// those of sends too. So this compares averages, and allows a wide margin.
bool only_computes_longer(const MovingJob& job, size_t node) {
  struct {
    uint64_t receives = 0, ends = 0;
  } own, others;
  job.each_moving_end([&](size_t owner, const WaitGraph::End& end) {
    auto& sum = owner == node ? own : others;
    sum.receives += std::min(receives_kept(end.link->motion()), kFarMoreReceives * kEnoughReceives);
    ++sum.ends;
  });
  const v1::ProcessMotion& motion = motion_of(job, node);
  return others.receives * own.ends <= kFarMoreReceives * own.receives * others.ends &&
         motion.running_seconds() + motion.delayed_seconds() >= kComputing * motion.seconds();
}

std::string evidence_of_misses(const MovingJob& job, size_t node, const WaitGraph::End& end) {
  const v1::LinkMotion& motion = end.link->motion();
  const std::string peer =
      end.peer != kNobody ? short_name(job.nodes[end.peer].owner) : end.link->remote_address();
  if (!receives_on_verbs(motion)) {
    return std::to_string(motion.missed_receives()) + " of " +
           std::to_string(std::max<uint64_t>(motion.messages(), motion.missed_receives())) +
           " messages from " + peer + " found none, and waited " +
           percent(std::min(1.0, motion.starved_seconds() / motion_of(job, node).seconds())) + " of the time";
  }
  return "its host's RDMA ports turned " +
         counted(job.hosts[job.nodes[node].host].devices().missed_receives(), "message", "messages") +
         " away, and it " +
         (motion.has_receives() ? "keeps " + std::to_string(motion.receives()) + " posted" : "uses an SRQ") +
         " for " + peer;
}

// The processes that one faster way is missing at.
struct Lack {
  std::map<size_t, const v1::Link*> blamed;  // each with an end that gives its reason
  std::map<size_t, size_t> connections;      // of each process at either end
  bool is_fault = false;
};

void note_lack(size_t node, const WaitGraph::End& end, Lack& lack) {
  const v1::Shortfall& shortfall = end.link->motion().shortfall();
  const bool peer_tells = end.other != nullptr && end.other->motion().has_shortfall();
  ++lack.connections[node];
  if (end.peer != kNobody && !peer_tells) ++lack.connections[end.peer];
  // Each side knows its own reason best.
  if (shortfall.at_peer() && peer_tells && !end.other->motion().shortfall().at_peer()) return;
  lack.is_fault |= shortfall.is_fault();
  const size_t blamed = shortfall.at_peer() ? end.peer : node;
  if (blamed != kNobody) lack.blamed[blamed] = end.link;
}

void report_lack(const std::string& way, const Lack& lack, bool peers_have_it, MovingJob& job) {
  // Where both ends blame each other, the one that many such connections have in common is at fault.
  std::vector<size_t> culprits = worst_first(lack.connections, std::identity());
  std::erase_if(culprits, [&](size_t node) { return !lack.blamed.contains(node); });
  if (culprits.empty()) return;
  const size_t most = lack.connections.at(culprits.front());
  std::erase_if(culprits, [&](size_t node) { return 2 * lack.connections.at(node) <= most; });
  const v1::Link& link = *lack.blamed.at(culprits.front());
  const v1::Shortfall& shortfall = link.motion().shortfall();
  if (!peers_have_it) {
    if (lack.is_fault) {
      job.remarks.push_back("no connection uses " + way + ", since " +
                            short_name(job.nodes[culprits.front()].owner) + ' ' + shortfall.reason());
    }
    return;
  }
  const bool is_transport = way != kCrossMemoryAttach;
  const std::string what =
      is_transport
          ? "has " + counted(most, "connection", "connections") + " on tcp while its peers use " + way
          : "lacks " + way + ", so each write or read on shm must wake a target that makes no calls";
  job.slowdowns.push_back({is_transport ? v1::CAUSE_SLOW_TRANSPORT : v1::CAUSE_FAST_PATH_OFF, culprits,
                           about(culprits, what + ": it " + shortfall.reason(), job), shortfall.remedy(),
                           &link});
}

}  // namespace

void find_slow_processors(MovingJob& job) {
  find_throttled(job);
  find_crowded(job);
}

void find_few_receives(MovingJob& job) {
  const std::map<size_t, uint32_t> fewest = fewest_receives_by_host(job);
  const auto misses = [](const WaitGraph::End* end) {
    const v1::LinkMotion& motion = end->link->motion();
    return receives_on_verbs(motion) ? motion.messages() : motion.missed_receives();
  };
  std::map<size_t, const WaitGraph::End*> starved;
  job.each_moving_end([&](size_t node, const WaitGraph::End& end) {
    const v1::LinkMotion& motion = end.link->motion();
    if (receives_kept(motion) >= kEnoughReceives || job.lacking_processor.contains(node)) return;
    const auto on_host = fewest.find(job.nodes[node].host);
    // A look may fall between a completion and the next post, so one more receive counts as the same.
    const bool runs_out = receives_on_verbs(motion)
                              ? on_host != fewest.end() && receives_kept(motion) <= on_host->second + 1
                              : motion.missed_receives() >= kFewestMisses &&
                                    motion.starved_seconds() >= kStarved * motion_of(job, node).seconds();
    if (!runs_out) return;
    const WaitGraph::End*& worst = starved[node];
    if (worst == nullptr || misses(&end) > misses(worst)) worst = &end;
  });
  if (starved.empty()) return;
  if (!are_outliers(starved.size(), job))
    return job.remarks.push_back(counted(starved.size(), "process runs", "processes run") +
                                 " out of receives");
  std::erase_if(starved, [&](const auto& one) { return only_computes_longer(job, one.first); });
  if (starved.empty()) return;
  const std::vector<size_t> culprits = worst_first(starved, misses);
  const WaitGraph::End& end = *starved[culprits.front()];
  job.slowdowns.push_back(
      {v1::CAUSE_FEW_RECEIVES, culprits,
       about(culprits, "runs out of receives: " + evidence_of_misses(job, culprits.front(), end), job),
       "It should keep more receives posted, and post each again before it works on the message.", end.link,
       receives_on_verbs(end.link->motion())});
}

void find_shortfalls(MovingJob& job) {
  std::map<std::string, Lack> lacks;
  std::set<std::string_view> in_use;
  job.each_moving_end([&](size_t node, const WaitGraph::End& end) {
    const v1::LinkMotion& motion = end.link->motion();
    in_use.insert(motion.transport());
    if (motion.has_shortfall()) {
      note_lack(node, end, lacks[motion.shortfall().lacks()]);
    } else if (motion.transport() == "shm") {
      in_use.insert(kCrossMemoryAttach);
    }
  });
  for (const auto& [way, lack] : lacks) report_lack(way, lack, in_use.contains(way), job);
}

}  // namespace redat::admin
