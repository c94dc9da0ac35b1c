#include "tools/datd/tally.h"

#include <algorithm>

#include "conf/dat_conf.h"
#include "tools/admin/messages.h"

namespace redat::datd {
namespace {

namespace v1 = admin::v1;

constexpr const char* kPeerDied = "peer_died";

std::string cause_of(v1::Outcome outcome) {
  return conf::lower_case(v1::Outcome_Name(outcome).substr(std::size("OUTCOME")));
}

}  // namespace

// Every series exists from the start, or Prometheus would miss its first increase.
Tally::Tally(const admin::Folder& folder) {
  failures[kPeerDied] = 0;
  for (int outcome = v1::OUTCOME_DISCONNECTED; outcome <= v1::Outcome_MAX; ++outcome) {
    failures[cause_of(static_cast<v1::Outcome>(outcome))] = 0;
  }
  for (const char* transport : {"shm", "tcp", "udp", "verbs"}) sent[transport] = received[transport] = 0;
  update(folder);
  for (auto* sums : {&failures, &sent, &received}) {
    for (auto& sum : *sums) sum.second = 0;
  }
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
}

void Tally::count(const admin::AdapterReader& adapter, Followed& followed) {
  // The cells come first, so that an endpoint that is missing from them has its ending in the journal.
  BytesByEndpoint still_there;
  adapter.each_cell([&](const state::Cell& cell, uint32_t /*place*/) {
    if (cell.kind != state::Kind::endpoint) return;
    const state::EndpointCounters& counters = cell.endpoint.counters;
    Bytes& counted = still_there[cell.id] = followed.counted[cell.id];
    count(cell.endpoint.transport.view(), {counters.bytes_sent.get(), counters.bytes_received.get()},
          counted);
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
    if (event.failed != 0)
      ++failures[admin::peer_died(event) ? kPeerDied : cause_of(admin::outcome_of(event))];
    const auto there = still_there.find(event.object);
    count(event.transport.view(), {event.bytes_sent, event.bytes_received},
          there != still_there.end() ? there->second : followed.counted[event.object]);
  }
  if (adapter.has_table()) followed.counted = std::move(still_there);
}

// A process could publish any name, so only the known ones become labels.
void Tally::count(std::string_view transport, Bytes now, Bytes& counted) {
  const auto known = sent.find(std::string(transport));
  if (known == sent.end()) return;
  const Bytes before =
      std::exchange(counted, {std::max(counted.sent, now.sent), std::max(counted.received, now.received)});
  known->second += counted.sent - before.sent;
  received[known->first] += counted.received - before.received;
}

}  // namespace redat::datd
