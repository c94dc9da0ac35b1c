#include "tools/admin/motion.h"

#include <algorithm>
#include <thread>

#include "tools/admin/messages.h"
#include "tools/admin/selector.h"
#include "tools/admin/shortfall.h"
#include "tools/admin/waits.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

// A TCP connection publishes the kernel's counts about once a second, and the second look must find newer
// ones.
constexpr std::chrono::milliseconds kBetweenLooks{1250};
// Traffic as recent as this is worth the wait for a second look.
constexpr uint64_t kRecentTraffic = 2'000'000'000;
constexpr uint64_t kLongIdle = 10'000'000'000;
// One user's files must not take all of the reader's memory.
constexpr size_t kMostSamples = 500'000;

double in_seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

uint64_t receives_waiting(const state::EndpointCounters& counters) {
  return rise(counters.receives_completed.get(), counters.receives_posted.get());
}

// An RDMA write moves bytes at its target, and completes nothing there.
uint64_t traffic_of(const state::EndpointCounters& counters) {
  return counters.requests_completed.get() + counters.receives_completed.get() + counters.bytes_sent.get() +
         counters.bytes_received.get();
}

void set_delivery(const state::DeliveryRecord& before, const state::DeliveryRecord& after,
                  v1::Delivery& out) {
  // The last two can also fall: the kernel learns later that a packet was not lost, and a path may close.
  const auto risen = [&](uint32_t state::DeliveryRecord::*field) {
    return static_cast<uint32_t>(std::max(0, static_cast<int32_t>(after.*field - before.*field)));
  };
  out.set_seconds(risen(&state::DeliveryRecord::milliseconds) / 1e3);
  out.set_busy_seconds(risen(&state::DeliveryRecord::busy_milliseconds) / 1e3);
  out.set_bytes(uint64_t{risen(&state::DeliveryRecord::kibibytes)} << 10);
  out.set_packets(risen(&state::DeliveryRecord::packets));
  out.set_lost_packets(risen(&state::DeliveryRecord::lost));
  out.set_backlog(std::min(before.backlog, after.backlog));
  out.set_burst_rate(uint64_t{std::max(before.recent_rate, after.recent_rate)} << 10);
  out.set_round_trip_seconds(std::min(before.round_trip, after.round_trip) / 1e6);
}

}  // namespace

bool is_launcher(const AdapterReader& adapter) { return adapter.card().program.view() == "datrun"; }

Motion::Look::Look(const Folder& folder, const std::string& job) : time(now()) {
  const CpuCgroups cgroups;
  std::map<uid_t, size_t> samples;
  Warnings ignored;  // the snapshot meets the same problems, and reports them
  for (const ObjectId& id : folder.list(ignored)) {
    const auto adapter = folder.open(id, ignored);
    if (!adapter || !adapter->live() || is_launcher(*adapter) ||
        !is_in_job(adapter->header().job.view(), job) || samples[adapter->user()] >= kMostSamples)
      continue;
    add(*adapter, cgroups);
    samples[adapter->user()] += adapters[id].size();
  }
}

void Motion::Look::add(const AdapterReader& adapter, const CpuCgroups& cgroups) {
  struct EvdUse {
    state::EvdRecord record{};
    uint64_t receivers = 0;  // the endpoints in use that complete their receives there
    bool has_connection = false;
  };
  std::unordered_map<uint64_t, EvdUse> evds;
  std::unordered_map<uint64_t, std::pair<uint64_t, state::DeliveryRecord>> deliveries;
  EndpointSamples& endpoints = adapters[adapter.id()];
  const uint64_t instant = now();
  bool connected = false;
  adapter.each_cell([&](const state::Cell& cell, uint32_t /*place*/) {
    if (cell.kind == state::Kind::evd) evds[cell.id].record = cell.evd;
    if (cell.kind == state::Kind::paths) deliveries[cell.paths.endpoint] = {cell.id, cell.paths.delivery};
    if (cell.kind != state::Kind::endpoint || !is_connected(cell.endpoint) || cell.endpoint.datagram != 0)
      return;
    const state::EndpointRecord& endpoint = cell.endpoint;
    connected = evds[endpoint.receive_evd].has_connection = evds[endpoint.request_evd].has_connection = true;
    const uint64_t idle_for = elapsed(endpoint.counters.last_activity.get(), instant);
    // One large message may take long on a slow network.
    const bool sends = endpoint.transport.view() == "tcp" &&
                       endpoint.counters.requests_posted.get() > endpoint.counters.requests_completed.get();
    may_move |= sends || idle_for < kRecentTraffic;
    if (!sends && idle_for >= kLongIdle) return;
    ++evds[endpoint.receive_evd].receivers;
    const uint64_t starving_since = endpoint.starving_since.get();
    endpoints[cell.id] = {
        endpoint.counters, endpoint.missed_receives,
        endpoint.starved_for.get() + (starving_since != 0 ? elapsed(starving_since, instant) : 0),
        endpoint.receive_evd};
  });
  for (auto& [id, sample] : endpoints) {
    const EvdUse& evd = evds[sample.receive_evd];
    sample.unread = evd.record.fill.get() / evd.receivers;
    if (const auto found = deliveries.find(id); found != deliveries.end())
      std::tie(sample.paths, sample.delivery) = found->second;
  }

  const auto [entry, is_new] = processes.try_emplace(adapter.id().process());
  ProcessSample& process = entry->second;
  if (is_new) process = {now(), thread_times(adapter.pid()), cgroups.quotas_of(adapter.pid())};
  for (const auto& [id, evd] : evds)
    process.attends |= evd.has_connection && is_attended(evd.record, instant);
  // A throttled rank may compute for long between its messages.
  may_move = may_move || (connected && is_running(adapter.pid()));
}

const Motion::EndpointSample* Motion::Look::find(const ObjectId& adapter, uint64_t endpoint) const {
  const auto samples = adapters.find(adapter);
  if (samples == adapters.end()) return nullptr;
  const auto sample = samples->second.find(endpoint);
  return sample == samples->second.end() ? nullptr : &sample->second;
}

Motion::Motion(const Folder& folder, const std::string& job) : first_(folder, job) {
  if (!first_.may_move) return;
  std::this_thread::sleep_for(kBetweenLooks);
  second_.emplace(folder, job);
}

void Motion::describe(const AdapterReader& adapter, const state::Cell& endpoint, v1::Link& out) const {
  const EndpointSample* const before = first_.find(adapter.id(), endpoint.id);
  const EndpointSample* const after = second_ ? second_->find(adapter.id(), endpoint.id) : nullptr;
  if (before == nullptr || after == nullptr) return;
  const bool has_sent = before->paths != 0 && before->paths == after->paths &&
                        before->delivery.packets != after->delivery.packets;
  if (!has_sent && traffic_of(before->counters) == traffic_of(after->counters)) return;

  const state::EndpointRecord& record = endpoint.endpoint;
  v1::LinkMotion& motion = *out.mutable_motion();
  motion.set_transport(tools::escape(record.transport.view()));
  motion.set_messages(
      rise(before->counters.receives_completed.get(), after->counters.receives_completed.get()));
  motion.set_missed_receives(after->missed_receives - before->missed_receives);
  motion.set_starved_seconds(in_seconds(rise(before->starved_for, after->starved_for)));
  // A software transport finds an SRQ empty only if all of its receives are in the EVD, or with the program.
  if ((record.flags & state::kSharedReceives) == 0 || (record.flags & state::kTellsStarving) != 0) {
    const uint64_t kept = std::max(receives_waiting(before->counters) + before->unread,
                                   receives_waiting(after->counters) + after->unread);
    motion.set_receives(static_cast<uint32_t>(std::min<uint64_t>(kept, UINT32_MAX)));
  }
  if (has_sent) set_delivery(before->delivery, after->delivery, *motion.mutable_delivery());
  if (auto shortfall = shortfall_of(adapter.card(), record))
    *motion.mutable_shortfall() = std::move(*shortfall);
}

void Motion::describe(const ObjectId& process, v1::ProcessSnapshot& out) const {
  if (!second_ || !first_.processes.contains(process) || !second_->processes.contains(process)) return;
  const ProcessSample& before = first_.processes.at(process);
  const ProcessSample& after = second_->processes.at(process);
  v1::ProcessMotion& motion = *out.mutable_motion();
  motion.set_seconds(in_seconds(elapsed(before.time, after.time)));
  motion.set_attends(before.attends || after.attends);
  for (const auto& [thread, times] : after.threads) {
    const auto earlier = before.threads.find(thread);
    if (earlier == before.threads.end()) continue;
    const double running = in_seconds(rise(earlier->second.running, times.running));
    const double delayed = in_seconds(rise(earlier->second.delayed, times.delayed));
    if (running + delayed <= motion.running_seconds() + motion.delayed_seconds()) continue;
    motion.set_running_seconds(running);
    motion.set_delayed_seconds(delayed);
  }
  for (const auto& [path, counts] : after.quotas) {
    const auto earlier = before.quotas.find(path);
    if (earlier == before.quotas.end() || counts.periods <= earlier->second.periods) continue;
    const double share =
        static_cast<double>(rise(earlier->second.throttled_periods, counts.throttled_periods)) /
        static_cast<double>(counts.periods - earlier->second.periods);
    if (share < motion.throttled_share()) continue;
    motion.set_throttled_share(share);
    motion.set_cgroup(tools::escape(path));
    motion.set_quota(counts.cores);
  }
}

void Motion::describe(v1::GetSnapshotResponse& out) const {
  if (!second_) return;
  const DeviceCounts &before = first_.devices, &after = second_->devices;
  out.mutable_devices()->set_missed_receives(rise(before.missed_receives, after.missed_receives));
  v1::Delivery& delivery = *out.mutable_devices()->mutable_delivery();
  delivery.set_seconds(in_seconds(elapsed(first_.time, second_->time)));
  delivery.set_packets(rise(before.packets, after.packets));
  delivery.set_lost_packets(rise(before.retransmissions, after.retransmissions));
}

}  // namespace redat::admin
