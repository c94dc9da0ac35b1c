#include "tools/admin/first_failure.h"

#include <algorithm>
#include <ctime>
#include <set>

#include "tools/admin/messages.h"
#include "tools/admin/wait_graph.h"

namespace redat::admin {
namespace {

using Closed = v1::ClosedConnection;

uint64_t end_of(const Closed& closed) { return time_of(closed.close_time()); }

void keep_earliest(const Closed& closed, FirstFailures::Earliest& earliest) {
  const v1::Owner& owner = closed.owner();
  const auto [entry, is_new] = earliest.try_emplace(
      {ObjectId::parse(closed.id()).value_or(ObjectId{}).pid, owner.has_rank() ? int64_t{owner.rank()} : -1});
  if (is_new || end_of(closed) < end_of(entry->second)) entry->second = closed;
}

// The hosts' clocks may differ by more than a failure takes to spread. But whatever a process recorded, it
// did so before its peers saw it die.
const Closed& first_of(const FirstFailures::Earliest& earliest) {
  const Closed* first = &std::min_element(earliest.begin(), earliest.end(), [](const auto& a, const auto& b) {
                           return end_of(a.second) < end_of(b.second);
                         })->second;
  for (std::set<const Closed*> seen{first}; peer_died(*first);) {
    const auto dead = earliest.find({static_cast<uint32_t>(first->peer_pid()),
                                     first->has_peer_rank() ? int64_t{first->peer_rank()} : -1});
    if (dead == earliest.end() || !seen.insert(&dead->second).second) break;
    first = &dead->second;
  }
  return *first;
}

std::string called(const v1::Owner& owner) {
  if (owner.pid() == 0) return "a process on " + owner.host();
  const std::string where = "pid " + std::to_string(owner.pid()) + " on " + owner.host();
  if (owner.has_rank()) return "rank " + std::to_string(owner.rank()) + " (" + where + ')';
  return owner.program().empty() ? where : owner.program() + " (" + where + ')';
}

// "2026-03-14 09:26:53 CET"
std::string moment_of(const Closed& closed) {
  const time_t time = closed.close_time().seconds();
  tm parts{};
  char text[64] = "";
  if (localtime_r(&time, &parts) != nullptr) std::strftime(text, sizeof text, "%F %T %Z", &parts);
  return text;
}

// A --since that reaches back to it.
std::string days_since(const Closed& closed) {
  constexpr uint64_t kDay = 86'400'000'000'000;
  const uint64_t present = now();
  return std::to_string((present - std::min(present, end_of(closed))) / kDay + 2) + 'd';
}

}  // namespace

Occurrence occurrence_of(const Closed& closed) {
  return {end_of(closed), std::hash<std::string>()(closed.owner().host() + ' ' + closed.id() + ' ' +
                                                   closed.remote_address())};
}

v1::ListClosedConnectionsRequest FirstFailures::request_for(const std::string& job) {
  v1::ListClosedConnectionsRequest request;
  request.mutable_filter()->set_job(job);
  request.set_failed_only(true);
  request.mutable_since();
  request.set_page_size(kLargestPage);
  return request;
}

void FirstFailures::add(const v1::ListClosedConnectionsResponse& page) {
  for (const Closed& closed : page.closed_connections()) {
    if (!seen_.insert(occurrence_of(closed)).second) continue;
    Job& job = jobs_[{closed.owner().uid(), closed.owner().job()}];
    ++job.count;
    keep_earliest(closed, job.failures);
    if (closed.outcome() == v1::OUTCOME_BROKEN) keep_earliest(closed, job.breaks);
    hosts_.try_emplace(std::string(host_of(closed.local_address())), closed.owner().host());
  }
}

v1::Finding FirstFailures::finding_for(const Closed& failure) const {
  const v1::Owner& witness = failure.owner();
  const std::string address(host_of(failure.remote_address()));
  v1::Owner peer;
  const auto known = hosts_.find(address);
  peer.set_host(address == host_of(failure.local_address()) ? witness.host()
                : known != hosts_.end()                     ? known->second
                                                            : address);
  peer.set_pid(failure.peer_pid());
  peer.set_job(witness.job());
  peer.set_uid(witness.uid());
  if (failure.has_peer_rank()) peer.set_rank(failure.peer_rank());

  v1::Finding finding;
  finding.set_object_id(failure.id());
  const std::string see_all = "`datctl closed --since " + days_since(failure) + "` with this --job lists ";
  if (peer_died(failure)) {
    finding.set_cause(v1::CAUSE_DEAD);
    finding.set_summary(called(peer) + " died, or exited without disconnecting, at " + moment_of(failure) +
                        ", as " + called(witness) + " saw");
    finding.set_remedy("Look for a crash or an out-of-memory kill on " + peer.host() + ". " + see_all +
                       "what followed.");
    *finding.add_culprits() = peer;
    return finding;
  }
  const std::string other = peer.pid() != 0                    ? called(peer)
                            : failure.remote_address().empty() ? "a peer"
                                                               : failure.remote_address();
  const char* const what = failure.outcome() == v1::OUTCOME_BROKEN    ? " lost its connection to "
                           : failure.outcome() == v1::OUTCOME_REFUSED ? " refused a request from "
                                                                      : " could not connect to ";
  finding.set_cause(v1::CAUSE_CONNECTION_FAILED);
  finding.set_summary(called(witness) + what + other + " at " + moment_of(failure) + ": " + failure.reason());
  finding.set_remedy(see_all + "what the other side saw, and what followed.");
  *finding.add_culprits() = witness;
  return finding;
}

void FirstFailures::report(v1::DiagnoseResponse& out) const {
  std::multimap<uint64_t, std::pair<const Job*, const Closed*>> in_order;
  for (const auto& [name, job] : jobs_) {
    const Closed& first = first_of(job.failures);
    in_order.insert({end_of(first), {&job, &first}});
  }
  google::protobuf::RepeatedPtrField<v1::Finding> findings;
  const auto add = [&](const Closed& failure, const std::string& place) {
    v1::Finding& finding = *findings.Add() = finding_for(failure);
    finding.mutable_summary()->append("; that is the ended job's " + place);
  };
  for (const auto& [time, entry] : in_order) {
    const auto& [job, first] = entry;
    add(*first, job->count == 1 ? "only failure" : "first failure of " + std::to_string(job->count));
    if (first->outcome() != v1::OUTCOME_BROKEN && !job->breaks.empty())
      add(first_of(job->breaks), "first broken connection");
  }
  if (findings.empty()) return;
  findings.MergeFrom(out.findings());
  out.mutable_findings()->Swap(&findings);
  out.set_summary(out.findings(0).summary());
}

}  // namespace redat::admin
