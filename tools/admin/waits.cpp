#include "tools/admin/waits.h"

#include <dat2/udat.h>

#include <algorithm>

#include "ia/os/proc.h"
#include "tools/admin/failure.h"
#include "tools/common/number.h"

namespace redat::admin {
namespace {

// A poller can be off its core for a while, or look only once a second.
constexpr uint64_t kPollingGap = 1'500'000'000;
constexpr int64_t kMostSeconds = 1'000'000'000;

}  // namespace

uint64_t nanoseconds_in(const google::protobuf::Duration& duration) {
  if (duration.seconds() < 0 || duration.nanos() < 0 || duration.seconds() > kMostSeconds) {
    throw Failure(Code::invalid_argument, "the threshold is negative or too long");
  }
  return static_cast<uint64_t>(duration.seconds() * 1'000'000'000 + duration.nanos());
}

bool is_connected(const state::EndpointRecord& endpoint) {
  return endpoint.state == DAT_EP_STATE_CONNECTED || endpoint.state == DAT_EP_STATE_CONNECTED_SINGLE_PATH ||
         endpoint.state == DAT_EP_STATE_CONNECTED_MULTI_PATH;
}

uint64_t state_since(const state::Cell& endpoint) {
  const uint32_t count = endpoint.endpoint.transition_count;
  return count == 0 ? endpoint.created
                    : endpoint.endpoint.transitions[(count - 1) % state::kTransitions].time;
}

uint64_t quiet_since(const state::Cell& endpoint) {
  return std::max(state_since(endpoint), endpoint.endpoint.counters.last_activity.get());
}

bool is_attended(const state::EvdRecord& evd, uint64_t now) {
  return evd.waiters.get() == state::kThreadWaits || elapsed(evd.last_look.get(), now) < kPollingGap;
}

std::vector<Waiting> waits_of(const Cells& cells, const state::Cell& endpoint, uint64_t now) {
  const state::EndpointRecord& record = endpoint.endpoint;
  if (record.state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING)
    return {{v1::WAIT_ACCEPT, state_since(endpoint)}};
  if (!is_connected(record) && record.state != DAT_EP_STATE_DISCONNECT_PENDING) return {};

  const uint64_t quiet = quiet_since(endpoint);
  std::optional<uint64_t> full_since;
  bool attended = false;
  for (const state::EvdRecord* evd : {cells.evd(record.receive_evd), cells.evd(record.request_evd)}) {
    if (evd == nullptr) continue;
    const uint64_t fill = evd->fill.get();
    attended |= is_attended(*evd, now) || (evd->waiters.get() == state::kCnoWatches && fill == 0);
    if (fill != 0 && fill >= evd->length.get() && !is_attended(*evd, now)) full_since = evd->last_look.get();
  }

  std::vector<Waiting> waits;
  if (const uint64_t since = record.unanswered_since.get()) waits.push_back({v1::WAIT_NETWORK, since});
  if (full_since) waits.push_back({v1::WAIT_DRAIN, *full_since});
  if (const uint64_t since = record.starving_since.get()) waits.push_back({v1::WAIT_RECEIVE, since});
  if (record.counters.requests_posted.get() > record.counters.requests_completed.get()) {
    waits.push_back({v1::WAIT_COMPLETION, quiet});
  }
  if (attended) waits.push_back({v1::WAIT_MESSAGE, quiet});
  return waits;
}

v1::Wait stall_of(const Cells& cells, const state::Cell& cell, uint64_t now, uint64_t threshold) {
  if (cell.kind == state::Kind::request) {
    return elapsed(cell.created, now) >= threshold ? v1::WAIT_ACCEPT : v1::WAIT_UNSPECIFIED;
  }
  for (const Waiting& wait : waits_of(cells, cell, now)) {
    if (wait.what != v1::WAIT_MESSAGE && elapsed(wait.since, now) >= threshold) return wait.what;
  }
  return v1::WAIT_UNSPECIFIED;
}

bool is_stopped(int pid) {
  const char state = ia::thread_state(pid, pid);
  return state == 'T' || state == 't';
}

bool is_running(int pid) {
  const auto threads = ia::names_in("/proc/" + std::to_string(pid) + "/task");
  return threads && std::any_of(threads->begin(), threads->end(), [&](const std::string& thread) {
           const char state = ia::thread_state(pid, tools::to_number<int>(thread).value_or(0));
           return state == 'R' || state == 'D';
         });
}

}  // namespace redat::admin
