#include "tools/admin/watcher.h"

#include <poll.h>
#include <sys/inotify.h>

#include <algorithm>

#include "tools/admin/messages.h"

namespace redat::admin {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A journal holds about 15 ms of the fastest connection storm. The pause grows with the quiet.
constexpr Clock::duration kShortestPause = 2ms;
constexpr Clock::duration kLongestPause = 250ms;
constexpr int kQuietPerPause = 20;
// In case a notification is lost.
constexpr std::chrono::seconds kScanInterval{5};

}  // namespace

Watcher::Watcher(Scope scope, const v1::Filter& filter)
    : scope_(std::move(scope)), selector_(filter), notices_(IN_MOVED_TO) {
  scan({}, true);
  last_busy_ = Clock::now();
}

v1::WatchEventsResponse Watcher::next() {
  const std::set<ObjectId> appeared = wait();
  if (!appeared.empty() || notices_.descriptor() < 0 || Clock::now() >= next_scan_) {
    scan(appeared, false);
  }
  for (auto entry = followed_.begin(); entry != followed_.end();) {
    entry = drain(entry->second) ? std::next(entry) : followed_.erase(entry);
  }

  const auto time = [](const v1::Event& event) {
    return std::pair(event.time().seconds(), event.time().nanos());
  };
  std::stable_sort(events_.begin(), events_.end(),
                   [&](const v1::Event& a, const v1::Event& b) { return time(a) < time(b); });
  v1::WatchEventsResponse batch;
  for (v1::Event& event : std::exchange(events_, {})) *batch.add_events() = std::move(event);
  for (std::string& warning : std::exchange(warnings_, {})) batch.add_warnings(std::move(warning));
  return batch;
}

std::set<ObjectId> Watcher::wait() {
  pollfd ready{notices_.descriptor(), POLLIN, 0};
  const auto pause = std::clamp((Clock::now() - last_busy_) / kQuietPerPause, kShortestPause, kLongestPause);
  if (poll(&ready, 1, static_cast<int>(pause / 1ms)) <= 0) return {};
  FolderNotices::Batch batch = notices_.take();
  if (batch.overflowed)
    warnings_.emplace_back("too many adapters were opened to note them all; their events were missed");
  if (batch.new_folder) next_scan_ = {};
  return std::move(batch.cards);
}

void Watcher::scan(const std::set<ObjectId>& appeared, bool from_now) {
  const Folder folder = notices_.watch(scope_);
  // The new cards come first: their processes may not last long.
  for (const ObjectId& id : appeared) follow(folder, id, from_now);
  if (!appeared.empty() && Clock::now() < next_scan_) return;

  next_scan_ = Clock::now() + kScanInterval;
  Warnings warnings;
  const std::vector<ObjectId> present = folder.list(warnings);
  for (const ObjectId& id : present) follow(folder, id, from_now);
  std::erase_if(known_,
                [&](const ObjectId& id) { return !std::binary_search(present.begin(), present.end(), id); });
  for (const std::string& warning : warnings) {
    if (listing_warnings_.insert(warning).second) warnings_.push_back(warning);
  }
}

void Watcher::follow(const Folder& folder, const ObjectId& id, bool from_now) {
  if (!selector_.may_select(id) || !known_.insert(id).second || followed_.contains(id)) return;
  auto adapter = folder.open(id, warnings_);
  if (!adapter) {
    if (!from_now) report_unseen(id);
    return;
  }
  if (!selector_.may_select(*adapter)) return;
  const Describer describer(*adapter);
  if (!adapter->has_table()) {
    if (from_now) return;
    report_unseen(id);
    for (const state::Event& event : adapter->failures()) {
      if (selector_.selects(*adapter, event)) describer.describe(event, events_.emplace_back());
    }
    return;
  }
  if (!from_now && selector_.selects(*adapter)) {
    describer.describe_adapter_event(adapter->card().opened, events_.emplace_back());
    events_.back().mutable_adapter_opened();
  }
  last_busy_ = Clock::now();
  const uint64_t first = from_now ? adapter->header().event_count : 0;
  followed_.emplace(id, Followed{std::move(*adapter), first});
}

bool Watcher::still_open(AdapterReader& adapter) {
  if (adapter.live()) return true;
  auto restored = Folder(scope_).open(adapter.id(), warnings_);
  if (!restored || !restored->has_table()) return false;
  adapter = std::move(*restored);
  return true;
}

bool Watcher::drain(Followed& followed) {
  AdapterReader& adapter = followed.adapter;
  const bool live = still_open(adapter);  // asked first, so that a closed adapter's journal is read in full
  const AdapterReader::Journal journal = adapter.journal(followed.next_event);
  followed.next_event = journal.next;
  if (live && journal.events.empty() && journal.missed == 0) return true;

  last_busy_ = Clock::now();
  const Describer describer(adapter);
  if (journal.missed != 0) {
    describer.describe_adapter_event(journal.events.empty() ? now() : journal.events.front().time,
                                     events_.emplace_back());
    events_.back().mutable_missed()->set_count(journal.missed);
  }
  for (const state::Event& event : journal.events) {
    if (selector_.selects(adapter, event)) describer.describe(event, events_.emplace_back());
  }
  if (!live && selector_.selects(adapter)) {
    v1::Totals left;
    add_totals(adapter, left);
    describer.describe_adapter_event(now(), events_.emplace_back());
    events_.back().mutable_adapter_closed()->set_connected_endpoints(left.connected_endpoints());
  }
  return live;
}

void Watcher::report_unseen(const ObjectId& id) {
  v1::Event& event = events_.emplace_back();
  event.set_id(id.text());
  event.mutable_owner()->set_pid(static_cast<int32_t>(id.pid));
  set_time(now(), *event.mutable_time());
  event.mutable_missed();
}

}  // namespace redat::admin
