#include "tools/admin/wait_graph.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "tools/admin/object_id.h"

namespace redat::admin {
namespace {

using End = WaitGraph::End;
using Node = WaitGraph::Node;
using Nodes = std::vector<Node>;

bool is_broken(const v1::Link& link) {
  return link.kind() == v1::Link::KIND_PEER_DIED || link.kind() == v1::Link::KIND_PEER_LOST;
}

void add_host(const v1::GetSnapshotResponse& snapshot, size_t host, Nodes& nodes) {
  // Not by pid, since a rank may be a script that starts the program.
  std::multimap<std::tuple<uint32_t, std::string_view, uint32_t>, size_t> by_rank;
  for (const v1::ProcessSnapshot& process : snapshot.processes()) {
    const v1::Owner& owner = process.owner();
    if (owner.has_rank()) by_rank.insert({{owner.uid(), owner.job(), owner.rank()}, nodes.size()});
    Node& node = nodes.emplace_back(Node{owner, host, &process});
    for (const v1::Link& link : process.links()) node.ends.push_back({&link});
  }
  for (const v1::LaunchedRank& rank : snapshot.ranks()) {
    const v1::Owner& owner = rank.owner();
    size_t found = kNobody;
    for (auto [one, end] = by_rank.equal_range({owner.uid(), owner.job(), owner.rank()}); one != end; ++one) {
      const Node& node = nodes[one->second];
      if (node.rank == nullptr && (found == kNobody || node.owner.pid() == owner.pid())) found = one->second;
    }
    (found == kNobody ? nodes.emplace_back(Node{owner, host}) : nodes[found]).rank = &rank;
  }
}

std::string key_of(const Node& node, const v1::Link& link, const std::string& address) {
  return link.host_only() ? std::to_string(node.host) + '/' + address : address;
}

// A peer reports the pid that its id has, whatever the PID namespace.
bool may_be_peer(const v1::Link& link, const Node& node) {
  const auto id = ObjectId::parse(node.process->id());
  return link.peer_pid() == 0 || !id || static_cast<uint32_t>(link.peer_pid()) == id->pid;
}

// The active end's own address is the one that both ends spell alike: a qualifier need not be its port.
void pair_by_address(Nodes& nodes) {
  std::unordered_multimap<std::string, std::pair<size_t, End*>> active;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (End& end : nodes[i].ends) {
      if (end.link->active() && !is_broken(*end.link)) {
        active.emplace(key_of(nodes[i], *end.link, end.link->local_address()), std::pair(i, &end));
      }
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (End& end : nodes[i].ends) {
      const v1::Link& link = *end.link;
      if (link.active() || is_broken(link) || link.remote_address().empty()) continue;
      std::pair<size_t, End*> best{kNobody, nullptr};
      for (auto [one, last] = active.equal_range(key_of(nodes[i], link, link.remote_address())); one != last;
           ++one) {
        const auto [peer, other] = one->second;
        if (other->other != nullptr || !may_be_peer(link, nodes[peer]) ||
            !may_be_peer(*other->link, nodes[i]))
          continue;
        const std::string& asked = other->link->remote_address();
        if (asked == link.local_address() ||
            (best.second == nullptr && host_of(asked) == host_of(link.local_address()))) {
          best = one->second;
        }
      }
      if (best.second == nullptr) continue;
      end = {&link, best.first, best.second->link};
      *best.second = {best.second->link, i, &link};
    }
  }
}

// A stopped server has no request yet, a translated address pairs with nothing, and the dead publish nothing.
void find_other_peers(Nodes& nodes) {
  std::unordered_map<std::string, size_t> listeners;
  std::map<std::tuple<uint32_t, std::string, uint32_t>, size_t> ranks;
  std::map<std::pair<std::string, int>, size_t> dead;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const v1::Owner& owner = nodes[i].owner;
    if (owner.has_rank() && !owner.job().empty()) ranks[{owner.uid(), owner.job(), owner.rank()}] = i;
    for (const End& end : nodes[i].ends) {
      if (end.link->kind() == v1::Link::KIND_LISTENER)
        listeners[key_of(nodes[i], *end.link, end.link->local_address())] = i;
    }
  }
  Nodes added;
  for (Node& node : nodes) {
    for (End& end : node.ends) {
      const v1::Link& link = *end.link;
      if (end.peer != kNobody) continue;
      const auto rank = link.has_peer_rank()
                            ? ranks.find({node.owner.uid(), node.owner.job(), link.peer_rank()})
                            : ranks.end();
      if (link.kind() == v1::Link::KIND_CONNECTING) {
        const auto listener = listeners.find(key_of(node, link, link.remote_address()));
        if (listener != listeners.end()) end.peer = listener->second;
      } else if (link.kind() == v1::Link::KIND_PEER_DIED) {
        const std::string address(host_of(link.remote_address()));
        const auto [entry, is_new] =
            dead.try_emplace({key_of(node, link, address), link.peer_pid()}, nodes.size() + added.size());
        end.peer = entry->second;
        if (!is_new) continue;
        v1::Owner& owner = added.emplace_back().owner;
        owner.set_host(address == host_of(link.local_address()) ? node.owner.host()
                       : rank != ranks.end()                    ? nodes[rank->second].owner.host()
                                                                : address);
        owner.set_pid(link.peer_pid());
        owner.set_job(node.owner.job());
        owner.set_uid(node.owner.uid());
        if (link.has_peer_rank()) owner.set_rank(link.peer_rank());
      } else if (rank != ranks.end() && nodes[rank->second].process != nullptr &&
                 may_be_peer(link, nodes[rank->second])) {
        end.peer = rank->second;
      }
    }
  }
  nodes.insert(nodes.end(), added.begin(), added.end());
}

void add_edge(size_t waiter, size_t awaited, Nodes& nodes) {
  if (awaited == kNobody) {
    nodes[waiter].awaits_unseen = true;
  } else if (awaited != waiter) {
    nodes[waiter].awaited.push_back(awaited);
    nodes[awaited].waiters.push_back(waiter);
  }
}

// DAT does not tell whose message a process expects, so it waits for all its peers.
void add_connection_edges(Nodes& nodes) {
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const End& end : nodes[i].ends) {
      const v1::Link& link = *end.link;
      const bool expects = link.kind() == v1::Link::KIND_CONNECTED && nodes[i].process->waiting();
      if (expects || is_broken(link) || link.kind() == v1::Link::KIND_CONNECTING ||
          has_wait(link, v1::WAIT_COMPLETION) ||
          (end.other != nullptr && has_wait(*end.other, v1::WAIT_RECEIVE))) {
        add_edge(i, end.peer, nodes);
      }
    }
  }
}

// A barrier is a node, so that the edges do not grow with the square of the job.
void add_barriers(Nodes& nodes) {
  std::map<std::pair<uint32_t, std::string>, size_t> barriers;
  const size_t count = nodes.size();
  for (size_t i = 0; i < count; ++i) {
    const v1::LaunchedRank* const rank = nodes[i].rank;
    if (rank == nullptr || !(rank->barrier_seconds() > 0)) continue;
    const auto [barrier, is_new] = barriers.try_emplace({rank->owner().uid(), rank->launch()}, nodes.size());
    if (is_new) nodes.emplace_back().is_barrier = true;
    add_edge(i, barrier->second, nodes);
  }
  for (size_t i = 0; i < count; ++i) {
    const v1::LaunchedRank* const rank = nodes[i].rank;
    const auto barrier =
        rank == nullptr ? barriers.end() : barriers.find({rank->owner().uid(), rank->launch()});
    if (barrier == barriers.end()) continue;
    const bool is_last = nodes[nodes[barrier->second].waiters.front()].rank->finalizing();
    const bool has_come = rank->has_barrier_seconds() && rank->finalizing() == is_last;
    if (!has_come && !(is_last && rank->exited())) add_edge(barrier->second, i, nodes);
  }
  for (const auto& barrier : barriers)
    nodes[barrier.second].awaits_unseen = nodes[barrier.second].awaited.empty();
}

}  // namespace

bool has_wait(const v1::Link& link, v1::Wait wait) {
  return std::find(link.waits().begin(), link.waits().end(), wait) != link.waits().end();
}

std::string_view host_of(std::string_view address) {
  return address.ends_with(']') ? address : address.substr(0, address.rfind(':'));
}

WaitGraph::WaitGraph(std::span<const v1::GetSnapshotResponse> hosts) {
  for (size_t host = 0; host < hosts.size(); ++host) add_host(hosts[host], host, nodes);
  pair_by_address(nodes);
  find_other_peers(nodes);
  add_connection_edges(nodes);
  add_barriers(nodes);
}

}  // namespace redat::admin
