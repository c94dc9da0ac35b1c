#include "tools/admin/snapshot.h"

#include <dat2/udat.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "tools/admin/messages.h"
#include "tools/admin/motion.h"
#include "tools/admin/selector.h"
#include "tools/admin/waits.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

using state::Cell;
using state::Kind;

// One user's files must not crowd the others out of the answer.
constexpr size_t kMostLinksOfAUser = 500'000;

bool asked_to_connect(const state::EndpointRecord& endpoint) {
  const size_t count = endpoint.transition_count;
  for (size_t back = 1; back <= std::min(count, state::kTransitions); ++back) {
    const uint8_t to = endpoint.transitions[(count - back) % state::kTransitions].to;
    if (to == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING) return true;
    if (to == DAT_EP_STATE_COMPLETION_PENDING || to == DAT_EP_STATE_UNCONNECTED) break;
  }
  return false;
}

bool went_silent(const state::Event& failure) {
  constexpr int kRetriesExceeded = 12;  // IBV_WC_RETRY_EXC_ERR
  return failure.raw_status == ETIMEDOUT || failure.raw_status == EHOSTUNREACH ||
         (failure.transport.view() == "verbs" && failure.raw_status == kRetriesExceeded);
}

// Fills in one process, adapter by adapter.
class ProcessReader {
 public:
  ProcessReader(const AdapterReader& first, uint64_t threshold, const Motion& motion,
                v1::ProcessSnapshot& out)
      : id_(first.id().process()),
        threshold_(threshold),
        is_launcher_(is_launcher(first)),
        motion_(motion),
        out_(out) {
    out.set_id(id_.text());
    *out.mutable_owner() = owner_of(first);
    out.mutable_owner()->clear_adapter();
    if (is_launcher_) out.mutable_owner()->clear_rank();  // that of the scheduler's task
    out.set_stopped(is_stopped(first.pid()));
    out.set_running(is_running(first.pid()));
    motion.describe(id_, out);
  }

  const ObjectId& id() const { return id_; }

  void add(const AdapterReader& adapter, size_t& users_links) {
    const Cells cells(adapter);
    now_ = now();
    std::map<uint64_t, state::Event> failures;
    for (const state::Event& event : adapter.failures()) failures[event.object] = event;
    const auto has_room = [&] { return ++users_links < kMostLinksOfAUser; };
    cells.each(Kind::endpoint, 0, [&](const Cell& cell) {
      const auto failure = failures.find(cell.id);
      if (cell.endpoint.state != DAT_EP_STATE_DISCONNECTED) {
        add_endpoint(adapter, cells, cell);
      } else if (failure != failures.end()) {
        add_broken(adapter, cell, failure->second);
      }
      return has_room();
    });
    cells.each(Kind::request, 0, [&](const Cell& cell) {
      if (is_long(cell.created))
        add_link(adapter, cell, v1::Link::KIND_REQUEST, cell.request.local, cell.request.remote);
      return has_room();
    });
    cells.each(Kind::service_point, 0, [&](const Cell& cell) {
      add_link(adapter, cell, v1::Link::KIND_LISTENER, cell.service_point.address, {});
      return has_room();
    });
    out_.set_waiting(!is_launcher_ && (attends_ || has_cno_) && is_long(last_traffic_));
    out_.set_waiting_is_a_guess(out_.waiting() && !attends_);
  }

 private:
  bool is_long(uint64_t since) const { return elapsed(since, now_) >= threshold_; }
  double seconds(uint64_t since) const { return static_cast<double>(elapsed(since, now_)) / 1e9; }

  v1::Link& add_link(const AdapterReader& adapter, const Cell& cell, v1::Link::Kind kind,
                     const state::Address& local, const state::Address& remote) {
    v1::Link& link = *out_.add_links();
    link.set_id(adapter.id().with_object(cell.id).text());
    link.set_kind(kind);
    link.set_local_address(address_text(local));
    link.set_remote_address(address_text(remote));
    link.set_host_only(link.local_address().starts_with("127.") || link.local_address().starts_with("[::1]"));
    link.set_seconds(seconds(cell.kind == Kind::endpoint ? state_since(cell) : cell.created));
    if (cell.kind != Kind::endpoint) return link;
    link.set_active(asked_to_connect(cell.endpoint));
    link.set_peer_pid(cell.endpoint.peer.pid);
    if (cell.endpoint.peer.rank_plus_one != 0) link.set_peer_rank(cell.endpoint.peer.rank_plus_one - 1);
    return link;
  }

  void add_broken(const AdapterReader& adapter, const Cell& cell, const state::Event& failure) {
    // The endpoint may have had an orderly connection since.
    if (elapsed(failure.time, state_since(cell)) > 1'000'000'000 || outcome_of(failure) != v1::OUTCOME_BROKEN)
      return;
    if (!peer_died(failure) && !went_silent(failure)) return;
    add_link(adapter, cell, peer_died(failure) ? v1::Link::KIND_PEER_DIED : v1::Link::KIND_PEER_LOST,
             failure.local, failure.remote);
  }

  void add_endpoint(const AdapterReader& adapter, const Cells& cells, const Cell& cell) {
    const state::EndpointRecord& endpoint = cell.endpoint;
    const bool connecting = endpoint.state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
    if (!connecting && !is_connected(endpoint) && endpoint.state != DAT_EP_STATE_DISCONNECT_PENDING) return;
    last_traffic_ = std::max(last_traffic_, quiet_since(cell));
    if (endpoint.datagram != 0 || (connecting && !is_long(state_since(cell)))) return;

    v1::Link& link =
        add_link(adapter, cell, connecting ? v1::Link::KIND_CONNECTING : v1::Link::KIND_CONNECTED,
                 endpoint.local, endpoint.remote);
    if (connecting) return;
    motion_.describe(adapter, cell, link);
    // A large message on a slow network completes nothing for long, and is no stall.
    const v1::Delivery& delivery = link.motion().delivery();
    const bool under_way = delivery.bytes() > 0 && delivery.backlog() > 0;
    if (under_way) last_traffic_ = now_;
    for (const Waiting& wait : waits_of(cells, cell, now_)) {
      if (!is_long(wait.since) || (under_way && wait.what >= v1::WAIT_COMPLETION)) continue;
      if (link.waits().empty()) link.set_seconds(seconds(wait.since));
      link.add_waits(wait.what);
    }
    link.set_tells_waits((endpoint.flags & state::kTellsStarving) != 0);
    link.set_lacks_receives((endpoint.flags & state::kSharedReceives) == 0 &&
                            endpoint.counters.receives_posted.get() <=
                                endpoint.counters.receives_completed.get());
    link.set_retransmissions(endpoint.retransmissions);
    for (const uint64_t id : {endpoint.request_evd, endpoint.receive_evd}) {
      if (const state::EvdRecord* evd = cells.evd(id)) add_evd(*evd, id == endpoint.receive_evd, link);
    }
  }

  void add_evd(const state::EvdRecord& evd, bool of_receives, v1::Link& link) {
    const uint64_t fill = evd.fill.get();
    if (is_attended(evd, now_)) {
      // With a short threshold, the look may be the one that took the last message.
      attends_ |=
          evd.waiters.get() == state::kThreadWaits || elapsed(evd.last_look.get(), now_) < threshold_ / 4 * 3;
    } else if (fill == 0) {
      has_cno_ |= evd.waiters.get() == state::kCnoWatches;
    } else if (is_long(evd.last_look.get()) && (of_receives || fill >= evd.length.get())) {
      // Many programs leave a few send completions for later.
      link.set_unread_events(fill);
    }
  }

  ObjectId id_;
  uint64_t threshold_;
  bool is_launcher_;  // those of one job wait for each other for as long as it runs
  const Motion& motion_;
  v1::ProcessSnapshot& out_;
  uint64_t now_ = 0;
  uint64_t last_traffic_ = 0;
  bool attends_ = false;
  bool has_cno_ = false;
};

// A launcher's file can name any pid, and a rank's state is shown only to its own user.
bool runs_as(int pid, uid_t user) {
  struct stat status {};
  return stat(("/proc/" + std::to_string(pid)).c_str(), &status) == 0 && status.st_uid == user;
}

void add_ranks(const LaunchFile& file, uint64_t threshold, v1::GetSnapshotResponse& out) {
  for (const state::LaunchedRank& rank : file.ranks) {
    v1::LaunchedRank& added = *out.add_ranks();
    v1::Owner& owner = *added.mutable_owner();
    owner.set_host(host_name());
    owner.set_pid(rank.pid);
    owner.set_uid(file.user);
    owner.set_job(tools::escape(file.launch.job.view()));
    owner.set_rank(rank.rank);
    added.set_launch(tools::escape(file.launch.name.view()));
    added.set_exited(rank.stage == state::RankStage::exited);
    added.set_stopped(!added.exited() && runs_as(rank.pid, file.user) && is_stopped(rank.pid));
    added.set_finalizing(rank.stage == state::RankStage::finalize);
    if (rank.stage != state::RankStage::barrier && !added.finalizing()) continue;
    // Zero for one that has only just come: it is not missing, and does not wait yet.
    const uint64_t waited = elapsed(rank.since, now());
    added.set_barrier_seconds(waited < threshold ? 0 : static_cast<double>(waited) / 1e9);
  }
}

}  // namespace

void take_snapshot(const Folder& folder, const std::string& job, uint64_t threshold,
                   v1::GetSnapshotResponse& out) {
  const Motion motion(folder, job);
  motion.describe(out);
  Warnings warnings;
  std::optional<ProcessReader> process;
  std::map<uid_t, size_t> links;
  for (const ObjectId& id : folder.list(warnings)) {
    const auto adapter = folder.open(id, warnings);
    if (!adapter || !adapter->live() || !is_in_job(adapter->header().job.view(), job)) continue;
    if (!process || process->id() != id.process())
      process.emplace(*adapter, threshold, motion, *out.add_processes());
    process->add(*adapter, links[adapter->user()]);
  }
  for (const auto& [user, count] : links) {
    if (count >= kMostLinksOfAUser)
      warnings.push_back("uid " + std::to_string(user) + " has too many objects to read them all");
  }
  for (const LaunchFile& file : folder.launches(warnings)) {
    if (is_in_job(file.launch.job.view(), job)) add_ranks(file, threshold, out);
  }
  for (std::string& warning : warnings) out.add_warnings(std::move(warning));
}

}  // namespace redat::admin
