#include "tools/admin/diagnosis.h"

#include <algorithm>
#include <map>
#include <optional>

#include "tools/admin/slowness.h"
#include "tools/admin/wait_graph.h"
#include "tools/admin/wording.h"

namespace redat::admin {
namespace {

using std::to_string;
using End = WaitGraph::End;
using Node = WaitGraph::Node;
// After this long, a process that works on has evidently got over a lost peer.
constexpr double kRecentSeconds = 600;

std::string for_seconds(double seconds) {
  return seconds >= 1 && seconds < 1e9 ? " for " + to_string(static_cast<long>(seconds)) + " s" : "";
}

// A cause, as it shows at one process.
struct Symptom {
  std::string what;  // follows the process's name
  std::string remedy;
  const v1::Link* link = nullptr;
  bool probable = false;
};

class Diagnosis {
 public:
  explicit Diagnosis(std::span<const v1::GetSnapshotResponse> hosts)
      : nodes_(WaitGraph(hosts).nodes), hosts_(hosts), explained_(nodes_.size()) {}

  v1::DiagnoseResponse run(std::span<const std::string> silent) {
    report(v1::CAUSE_STOPPED, &Diagnosis::stopped);
    report(v1::CAUSE_DEAD, &Diagnosis::dead);
    report(v1::CAUSE_NETWORK, &Diagnosis::losing_packets);
    if (!silent.empty()) report_silent(silent);
    report(v1::CAUSE_NOT_ACCEPTED, &Diagnosis::not_accepting);
    report(v1::CAUSE_EVD_NOT_DRAINED, &Diagnosis::not_draining);
    report(v1::CAUSE_NO_RECEIVE, &Diagnosis::not_receiving);
    report(v1::CAUSE_BARRIER, &Diagnosis::missing);
    report_cycles();
    report(v1::CAUSE_PEER_UNSEEN, &Diagnosis::waiting_for_unseen);
    const std::vector<std::string> remarks = report_slowness(nodes_, hosts_, explained_, out_);
    out_.set_summary(out_.findings().empty() ? all_is_well(remarks) : out_.findings(0).summary());
    return std::move(out_);
  }

 private:
  using Found = std::optional<Symptom>;

  std::string peer_name(const End& end) const {
    if (end.peer != kNobody) return name_of(nodes_[end.peer].owner);
    const std::string& address = end.link->remote_address();
    return end.link->has_peer_rank() ? "rank " + to_string(end.link->peer_rank()) + " at " + address
                                     : address;
  }

  Found stopped(const Node& node) const {
    if (!node.stopped()) return {};
    const bool by_script = node.process == nullptr || !node.process->stopped();
    const int pid = by_script ? node.rank->owner().pid() : node.owner.pid();
    return Symptom{"is stopped", "Continue it with `kill -CONT " + to_string(pid) + "` on " +
                                     node.owner.host() + ", or detach its debugger."};
  }

  Found dead(const Node& node) const {
    if (node.process != nullptr || node.rank != nullptr || node.is_barrier) return {};
    for (const size_t waiter : node.waiters) {
      for (const End& end : nodes_[waiter].ends) {
        if (end.peer == kNobody || &nodes_[end.peer] != &node || !still_matters(nodes_[waiter], *end.link))
          continue;
        return Symptom{
            "died, or exited without disconnecting",
            "Look for a crash or an out-of-memory kill on " + node.owner.host() + ", then restart the job.",
            end.link};
      }
    }
    return {};
  }

  static bool still_matters(const Node& survivor, const v1::Link& broken) {
    return broken.seconds() < kRecentSeconds || survivor.owner.has_rank();
  }

  bool listens_in_vain(size_t node) const {
    return node != kNobody && !nodes_[node].stopped() &&
           std::ranges::none_of(nodes_[node].ends,
                                [](const End& end) { return end.link->kind() == v1::Link::KIND_REQUEST; });
  }

  Found losing_packets(const Node& node) const {
    for (const End& end : node.ends) {
      const v1::Link& link = *end.link;
      const auto symptom = [&](const std::string& what) {
        return Symptom{what,
                       "Check the links, routes, MTU and firewalls between " +
                           std::string(host_of(link.local_address())) + " and " +
                           std::string(host_of(link.remote_address())) + '.',
                       &link};
      };
      if (has_wait(link, v1::WAIT_NETWORK)) {
        return symptom("has had no answer from " + peer_name(end) + for_seconds(link.seconds()) +
                       ": the network drops packets (" +
                       counted(link.retransmissions(), "retransmission", "retransmissions") + ')');
      }
      if (link.kind() == v1::Link::KIND_CONNECTING && listens_in_vain(end.peer)) {
        Symptom lost = symptom("has had no answer to its connection request" + for_seconds(link.seconds()) +
                               ", which " + peer_name(end) + " has not got: the network drops packets");
        lost.probable = true;
        return lost;
      }
      if (link.kind() == v1::Link::KIND_PEER_LOST && still_matters(node, link)) {
        return symptom("lost its connection to " + peer_name(end) +
                       ": the network drops packets, or that host is down");
      }
    }
    return {};
  }

  Found not_accepting(const Node& node) const {
    for (const End& end : node.ends) {
      if (end.link->kind() != v1::Link::KIND_REQUEST) continue;
      return Symptom{
          "has not accepted the connection request of " + peer_name(end) + for_seconds(end.link->seconds()),
          "It must call dat_cr_accept or dat_cr_reject; `datctl reject " + end.link->id() +
              "` frees the client.",
          end.link};
    }
    return {};
  }

  // A process that computes will come back to its events, unless there is no room for more. One that
  // sleeps may, too.
  Found not_draining(const Node& node) const {
    for (const End& end : node.ends) {
      const v1::Link& link = *end.link;
      if (link.unread_events() == 0) continue;
      const bool is_full = has_wait(link, v1::WAIT_DRAIN);
      if (!is_full && (node.waiters.empty() || (node.process->running() && !node.blocked()))) continue;
      return Symptom{"does not drain an EVD, which " + std::string(is_full ? "is full with " : "holds ") +
                         counted(link.unread_events(), "event", "events"),
                     "It must call dat_evd_wait or dat_evd_dequeue on it. " + see_stack(node), &link,
                     !is_full && (!link.tells_waits() || !node.blocked())};
    }
    return {};
  }

  Found not_receiving(const Node& node) const {
    for (const End& end : node.ends) {
      const v1::Link& link = *end.link;
      const bool told = has_wait(link, v1::WAIT_RECEIVE);
      const bool inferred = !link.tells_waits() && link.lacks_receives() && end.other != nullptr &&
                            has_wait(*end.other, v1::WAIT_COMPLETION);
      if (!told && !inferred) continue;
      return Symptom{"has posted no receive for a message from " + peer_name(end) +
                         for_seconds((told ? link : *end.other).seconds()),
                     "It must post one to the endpoint or its SRQ. " + see_stack(node), &link, !told};
    }
    return {};
  }

  // A rank may work on for as long as it likes after the others have finished.
  Found missing(const Node& node) const {
    for (const size_t waiter : node.waiters) {
      const Node& barrier = nodes_[waiter];
      if (!barrier.is_barrier || nodes_[barrier.waiters.front()].rank->finalizing()) continue;
      if (node.rank->exited())
        return Symptom{"has exited, and is missing from datrun's barrier",
                       "Every rank must enter each barrier."};
      return Symptom{"is missing from datrun's barrier", see_stack(node)};
    }
    return {};
  }

  Found waiting_for_unseen(const Node& node) const {
    for (const End& end : node.ends) {
      const v1::Link& link = *end.link;
      if (link.kind() == v1::Link::KIND_CONNECTING && end.other == nullptr) {
        return Symptom{"has had no answer to its connection request from " + peer_name(end) +
                           for_seconds(link.seconds()),
                       "Ask that host too with --server, and check the firewalls between them.", &link};
      }
      if (end.peer == kNobody && has_wait(link, v1::WAIT_COMPLETION)) {
        return Symptom{"has waited" + for_seconds(link.seconds()) + " to send to " + peer_name(end) +
                           ", which is not among the processes seen",
                       "Ask that host too with --server.", &link, !link.tells_waits()};
      }
    }
    return {};
  }

  static std::string see_stack(const Node& node) {
    return "See where it is with `gdb -p " + to_string(node.owner.pid()) + " -batch -ex bt` on " +
           node.owner.host() + '.';
  }

  // One finding for each job, or each process outside a job. What waits for an earlier finding follows from
  // it.
  void report(v1::Cause cause, Found (Diagnosis::*look)(const Node&) const) {
    struct Group {
      Symptom symptom;
      std::vector<size_t> culprits;
    };
    const bool is_root = cause <= v1::CAUSE_NETWORK;
    std::vector<Group> groups;
    std::map<std::pair<uint32_t, std::string>, size_t> of_job;
    // One that waits for nobody is nearer the root.
    for (const bool waits : {false, true}) {
      for (size_t i = 0; i < nodes_.size(); ++i) {
        const Node& node = nodes_[i];
        if (node.awaited.empty() == waits || (explained_[i] && !is_root)) continue;
        Found symptom = (this->*look)(node);
        if (!symptom) continue;
        const size_t group =
            node.owner.job().empty()
                ? groups.size()
                : of_job.try_emplace({node.owner.uid(), node.owner.job()}, groups.size()).first->second;
        if (group == groups.size()) groups.push_back({std::move(*symptom), {}});
        groups[group].culprits.push_back(i);
      }
    }
    for (const Group& group : groups) {
      if (is_root || !explained_[group.culprits.front()]) add_finding(cause, group.symptom, group.culprits);
    }
  }

  void add_finding(v1::Cause cause, const Symptom& symptom, const std::vector<size_t>& culprits) {
    v1::Finding& finding = *out_.add_findings();
    finding.set_cause(cause);
    finding.set_remedy(symptom.remedy);
    finding.set_probable(symptom.probable);
    if (symptom.link != nullptr) finding.set_object_id(symptom.link->id());
    std::vector<std::string> others;
    for (const size_t culprit : culprits) {
      *finding.add_culprits() = nodes_[culprit].owner;
      if (culprit != culprits.front()) others.push_back(short_name(nodes_[culprit].owner));
    }
    std::string text =
        (symptom.probable ? "probably, " : "") + name_of(finding.culprits(0)) + ' ' + symptom.what;
    if (!others.empty() && cause != v1::CAUSE_CYCLE) text += "; likewise " + listed(others);
    finding.set_summary(text + explain(culprits, false, culprits.size() == 1 ? "it" : "them", finding));
  }

  // Marks all that waits for these nodes, and words how many do.
  std::string explain(std::vector<size_t> reached, bool count_these, const char* pronoun,
                      v1::Finding& finding) {
    const size_t first = count_these ? 0 : reached.size();
    spread(reached);
    size_t count = 0;
    bool all_ranks = true;
    for (size_t i = 0; i < reached.size(); ++i) {
      explained_[reached[i]] = true;
      if (i < first || nodes_[reached[i]].is_barrier) continue;
      ++count;
      all_ranks &= nodes_[reached[i]].owner.has_rank();
    }
    finding.set_waiter_count(static_cast<uint32_t>(count));
    return waiting_for(pronoun, count, all_ranks);
  }

  // Appends the nodes that wait for those given, directly or not. Returns which are in the result.
  std::vector<bool> spread(std::vector<size_t>& reached) const {
    std::vector<bool> seen(nodes_.size());
    for (const size_t node : reached) seen[node] = true;
    for (size_t i = 0; i < reached.size(); ++i) {
      for (const size_t waiter : nodes_[reached[i]].waiters) {
        if (!seen[waiter]) reached.push_back(waiter);
        seen[waiter] = true;
      }
    }
    return seen;
  }

  template <class Predicate>
  std::vector<size_t> nodes_where(const Predicate& holds) const {
    std::vector<size_t> found;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (holds(nodes_[i])) found.push_back(i);
    }
    return found;
  }

  void report_silent(std::span<const std::string> silent) {
    v1::Finding& finding = *out_.add_findings();
    finding.set_cause(v1::CAUSE_HOST_SILENT);
    for (const std::string& host : silent) finding.add_culprits()->set_host(host);
    finding.set_summary(listed(silent) + " did not answer" +
                        explain(nodes_where([](const Node& node) { return node.awaits_unseen; }), true,
                                "peers that were not seen", finding));
    finding.set_remedy("Check that the host is up, and that its datd runs or ssh can log in.");
  }

  // A process is stuck if nothing that it waits for, directly or not, can move.
  void report_cycles() {
    std::vector<size_t> free = nodes_where(
        [](const Node& node) { return !node.blocked() || node.awaits_unseen || node.awaited.empty(); });
    const std::vector<bool> may_move = spread(free);
    for (size_t start = 0; start < nodes_.size(); ++start) {
      if (may_move[start] || explained_[start]) continue;
      std::vector<bool> on_path(nodes_.size());
      size_t at = start;
      for (; !on_path[at]; at = nodes_[at].awaited.front()) on_path[at] = true;
      if (!explained_[at]) report_cycle(cycle_through(at));
    }
  }

  // All that both wait for this node and are awaited by it, directly or not.
  std::vector<size_t> cycle_through(size_t node) const {
    std::vector<size_t> waiters{node}, members{node};
    std::vector<bool> may_join = spread(waiters);
    may_join[node] = false;
    for (size_t i = 0; i < members.size(); ++i) {
      for (const size_t awaited : nodes_[members[i]].awaited) {
        if (may_join[awaited]) members.push_back(awaited);
        may_join[awaited] = false;
      }
    }
    std::erase_if(members, [&](size_t member) { return nodes_[member].is_barrier; });
    return members;
  }

  // With no arrows, since DAT does not tell whose message a process expects.
  void report_cycle(const std::vector<size_t>& cycle) {
    Symptom symptom{"is in a cycle of " + to_string(cycle.size()) + " that all wait: ",
                    "One of them must send first. " + see_stack(nodes_[cycle.front()])};
    std::vector<std::string> names;
    for (const size_t member : cycle) {
      const Node& node = nodes_[member];
      names.push_back(short_name(node.owner));
      symptom.probable |= node.process != nullptr && node.process->waiting_is_a_guess();
    }
    symptom.what += listed(names);
    add_finding(v1::CAUSE_CYCLE, symptom, cycle);
  }

  std::string all_is_well(std::span<const std::string> remarks) const {
    const size_t processes = nodes_where([](const Node& node) { return node.host != kNobody; }).size();
    size_t connected = 0;
    for (const Node& node : nodes_) {
      for (const End& end : node.ends) connected += end.link->kind() == v1::Link::KIND_CONNECTED ? 1U : 0U;
    }
    std::string text = "nothing is stalled: " + counted(processes, "process", "processes") + ", " +
                       counted(connected, "connected endpoint", "connected endpoints") + ", " +
                       counted(hosts_.size(), "host", "hosts");
    std::vector<std::string> busy;
    for (const size_t i : nodes_where([](const Node& node) {
           return node.host != kNobody && !node.blocked() && !node.waiters.empty();
         })) {
      busy.push_back(short_name(nodes_[i].owner));
    }
    if (!busy.empty()) text += "; others wait for " + listed(busy);
    if (!nodes_where([](const Node& node) { return node.awaits_unseen; }).empty())
      text += "; some wait for peers that were not seen";
    return remarks.empty() ? text : text + "; " + listed(remarks);
  }

  std::vector<Node> nodes_;
  std::span<const v1::GetSnapshotResponse> hosts_;
  std::vector<bool> explained_;
  v1::DiagnoseResponse out_;
};

}  // namespace

v1::DiagnoseResponse diagnose(std::span<const v1::GetSnapshotResponse> hosts,
                              std::span<const std::string> silent) {
  return Diagnosis(hosts).run(silent);
}

}  // namespace redat::admin
