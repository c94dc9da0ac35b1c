#include "tools/admin/slowness.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <unordered_set>

#include "tools/admin/moving_job.h"
#include "tools/admin/wording.h"

namespace redat::admin {
namespace {

using Nodes = std::vector<WaitGraph::Node>;

// The nodes of each job, and outside a job those that connections join.
std::map<size_t, std::vector<size_t>> peer_groups(const Nodes& nodes) {
  boost::disjoint_sets_with_storage<> sets(nodes.size());
  std::map<std::pair<uint32_t, std::string_view>, size_t> first_of_job;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const v1::Owner& owner = nodes[i].owner;
    if (!owner.job().empty()) {
      sets.union_set(i, first_of_job.try_emplace({owner.uid(), owner.job()}, i).first->second);
      continue;
    }
    for (const WaitGraph::End& end : nodes[i].ends) {
      if (end.peer != kNobody && nodes[end.peer].owner.job().empty()) sets.union_set(i, end.peer);
    }
  }
  std::map<size_t, std::vector<size_t>> groups;
  for (size_t i = 0; i < nodes.size(); ++i) groups[sets.find_set(i)].push_back(i);
  return groups;
}

// As in a stall, a process that waits on its EVDs waits for all its peers. Here each wait is a short one.
std::vector<size_t> waiters_for(const std::vector<size_t>& culprits, const Nodes& nodes) {
  std::vector<size_t> reached = culprits;
  std::unordered_set<size_t> seen(culprits.begin(), culprits.end());
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const WaitGraph::End& end : nodes[reached[i]].ends) {
      const v1::ProcessSnapshot* const peer = end.peer == kNobody ? nullptr : nodes[end.peer].process;
      if (peer != nullptr && peer->motion().attends() && seen.insert(end.peer).second)
        reached.push_back(end.peer);
    }
  }
  return {reached.begin() + std::ssize(culprits), reached.end()};
}

void add_slowdown(const Slowdown& slowdown, const Nodes& nodes, v1::Finding& out) {
  out.set_cause(slowdown.cause);
  out.set_only_slow(true);
  out.set_probable(slowdown.probable);
  out.set_remedy(slowdown.remedy);
  if (slowdown.link != nullptr) out.set_object_id(slowdown.link->id());
  for (const size_t culprit : slowdown.culprits) *out.add_culprits() = nodes[culprit].owner;
  std::string summary = (slowdown.probable ? "probably, " : "") + slowdown.summary;
  if (slowdown.cause == v1::CAUSE_THROTTLED || slowdown.cause == v1::CAUSE_CROWDED_CORE ||
      slowdown.cause == v1::CAUSE_FEW_RECEIVES) {
    const std::vector<size_t> waiters = waiters_for(slowdown.culprits, nodes);
    out.set_waiter_count(static_cast<uint32_t>(waiters.size()));
    summary += waiting_for(slowdown.culprits.size() == 1 ? "it" : "them", waiters.size(),
                           std::ranges::all_of(waiters, [&](size_t i) { return nodes[i].owner.has_rank(); }));
  }
  out.set_summary(summary);
}

}  // namespace

std::vector<std::string> report_slowness(const Nodes& nodes, std::span<const v1::GetSnapshotResponse> hosts,
                                         const std::vector<bool>& stalled, v1::DiagnoseResponse& out) {
  std::vector<std::string> remarks;
  for (auto& [first, members] : peer_groups(nodes)) {
    if (std::ranges::any_of(members, [&](size_t member) { return stalled[member]; })) continue;
    std::erase_if(members, [&](size_t member) {
      return nodes[member].process == nullptr || !(nodes[member].process->motion().seconds() > 0);
    });
    if (members.empty()) continue;
    MovingJob job{nodes, hosts, std::move(members)};
    for (const auto find : {find_slow_processors, find_slow_links, find_few_receives, find_shortfalls})
      find(job);
    for (const Slowdown& slowdown : job.slowdowns) add_slowdown(slowdown, nodes, *out.add_findings());
    const std::string& name = nodes[first].owner.job();
    for (const std::string& remark : job.remarks)
      remarks.push_back(name.empty() ? remark
                                     : std::string("in job ").append(name).append(", ").append(remark));
  }
  return remarks;
}

}  // namespace redat::admin
