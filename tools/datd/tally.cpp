#include "tools/datd/tally.h"

#include <pwd.h>

#include <algorithm>
#include <array>

#include "conf/dat_conf.h"
#include "tools/admin/messages.h"
#include "tools/common/escape.h"

namespace redat::datd {
namespace {

namespace v1 = admin::v1;

constexpr const char* kPeerDied = "peer_died";
// Long enough for a last scrape.
constexpr std::chrono::minutes kJobLifetime{10};

std::string cause_of(v1::Outcome outcome) {
  return conf::lower_case(v1::Outcome_Name(outcome).substr(std::size("OUTCOME")));
}

std::string user_name(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> text{};
  getpwuid_r(user, &entry, text.data(), text.size(), &found);
  return found != nullptr ? tools::escape(found->pw_name) : std::to_string(user);
}

void add_traffic(const Tally::Traffic& added, Tally::Traffic& sum) {
  sum.sent += added.sent;
  sum.received += added.received;
  sum.retransmissions += added.retransmissions;
  sum.missed_receives += added.missed_receives;
}

}  // namespace

// Every series exists from the start, or Prometheus would miss its first increase.
Tally::Tally(const admin::Folder& folder) {
  failures[kPeerDied] = 0;
  for (int outcome = v1::OUTCOME_DISCONNECTED; outcome <= v1::Outcome_MAX; ++outcome) {
    failures[cause_of(static_cast<v1::Outcome>(outcome))] = 0;
  }
  for (const char* transport : {"shm", "tcp", "udp", "verbs"}) transports[transport] = {};
  update(folder);
  for (auto& sum : failures) sum.second = 0;
  for (auto& sum : transports) sum.second = {};
  jobs.clear();
}

JobLabels Tally::labels_of(const admin::AdapterReader& adapter) const {
  const auto followed = adapters_.find(adapter.id());
  if (followed != adapters_.end() && followed->second.labels) return *followed->second.labels;
  return {admin::owner_of(adapter).job(), user_name(adapter.user())};
}

void Tally::update(const admin::Folder& folder) {
  admin::Warnings ignored;
  const std::vector<admin::ObjectId> present = folder.list(ignored);
  for (const admin::ObjectId& id : present) {
    auto& reader = adapters_[id].reader;
    if (!reader || !reader->has_table()) reader = folder.open(id, ignored);
  }
  for (auto entry = adapters_.begin(); entry != adapters_.end();) {
    Followed& followed = entry->second;
    const bool live = followed.reader && followed.reader->live();
    if (followed.reader) count(*followed.reader, followed);
    if (!live) followed.reader.reset();
    const bool keep = live || std::binary_search(present.begin(), present.end(), entry->first);
    entry = keep ? std::next(entry) : adapters_.erase(entry);
  }
  const auto oldest = std::chrono::steady_clock::now() - kJobLifetime;
  std::erase_if(jobs, [&](const auto& job) { return job.second.seen < oldest; });
  count_devices();
}

void Tally::count(const admin::AdapterReader& adapter, Followed& followed) {
  // The cells come first, so that an endpoint that is missing from them has its ending in the journal.
  TrafficByEndpoint still_there;
  still_there.reserve(followed.counted.size());
  Job job;
  adapter.each_cell([&](const state::Cell& cell, uint32_t /*place*/) {
    if (cell.kind != state::Kind::endpoint) return;
    const state::EndpointRecord& endpoint = cell.endpoint;
    auto known = followed.counted.extract(cell.id);
    Traffic& counted = known ? still_there.insert(std::move(known)).position->second : still_there[cell.id];
    count(endpoint.transport.view(),
          {endpoint.counters.bytes_sent.get(), endpoint.counters.bytes_received.get(),
           endpoint.retransmissions, endpoint.missed_receives},
          counted, job);
  });
  // The card has the failures that the journal has lost.
  std::vector<state::Event> events = adapter.failures();
  const auto journal = adapter.journal(followed.next_event);
  if (!journal.events.empty()) {
    std::erase_if(events,
                  [&](const state::Event& event) { return event.number >= journal.events.front().number; });
  }
  events.insert(events.end(), journal.events.begin(), journal.events.end());
  for (const state::Event& event : events) {
    if (event.number < followed.next_event) continue;
    followed.next_event = event.number + 1;
    if (!admin::ends_connection(event)) continue;
    if (event.failed != 0) {
      ++failures[admin::peer_died(event) ? kPeerDied : cause_of(admin::outcome_of(event))];
      ++job.failures;
    }
    const auto there = still_there.find(event.object);
    Traffic& counted = there != still_there.end() ? there->second : followed.counted[event.object];
    count(event.transport.view(),
          {event.bytes_sent, event.bytes_received, counted.retransmissions, counted.missed_receives}, counted,
          job);
  }
  followed.labels = labels_of(adapter);
  if (adapter.has_table() || job.failures != 0) add_to_job(*followed.labels, job);
  if (adapter.has_table()) followed.counted = std::move(still_there);
}

// A process could publish any name, so only the known ones become labels.
void Tally::count(std::string_view transport, const Traffic& now, Traffic& counted, Job& job) {
  const auto known = transports.find(transport);
  if (known == transports.end()) return;
  // These two start again: retransmissions with each connection, and missed receives after 2^32.
  const auto since_restart = [](uint64_t before, uint64_t after) {
    return after - (after < before ? 0 : before);
  };
  const Traffic added{admin::rise(counted.sent, now.sent), admin::rise(counted.received, now.received),
                      since_restart(counted.retransmissions, now.retransmissions),
                      since_restart(counted.missed_receives, now.missed_receives)};
  counted = {counted.sent + added.sent, counted.received + added.received, now.retransmissions,
             now.missed_receives};
  add_traffic(added, known->second);
  add_traffic(added, job.traffic);
}

void Tally::add_to_job(const JobLabels& labels, const Job& added) {
  const bool has_room = jobs.contains(labels) || jobs.size() - jobs.count(kOtherJobs) < kMostJobs;
  Job& job = jobs[has_room ? labels : kOtherJobs];
  add_traffic(added.traffic, job.traffic);
  job.failures += added.failures;
  job.seen = std::chrono::steady_clock::now();
}

// On verbs only the ports count these, so they belong to no job.
void Tally::count_devices() {
  const admin::DeviceCounts before = std::exchange(devices_, admin::device_counts());
  add_traffic({.retransmissions = admin::rise(before.retransmissions, devices_.retransmissions),
               .missed_receives = admin::rise(before.missed_receives, devices_.missed_receives)},
              transports.at("verbs"));
}

}  // namespace redat::datd
