#include "tools/admin/messages.h"

#include <arpa/inet.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <algorithm>
#include <climits>

#include "tools/admin/waits.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

using state::Cell;
using state::Kind;
using tools::escape;

constexpr uint64_t kSecond = 1'000'000'000;

template <class Message>
void set_seconds(uint64_t nanoseconds, Message& out) {
  out.set_seconds(static_cast<int64_t>(nanoseconds / kSecond));
  out.set_nanos(static_cast<int32_t>(nanoseconds % kSecond));
}

// Endpoints, requests and events all name their transport and their two ends alike.
template <class Record, class Message>
void set_ends(const Record& record, Message& out) {
  out.set_transport(escape(record.transport.view()));
  out.set_local_address(address_text(record.local));
  out.set_remote_address(address_text(record.remote));
}

template <class Message>
void set_peer(const state::Peer& peer, Message& out) {
  out.set_peer_pid(peer.pid);
  if (peer.rank_plus_one != 0) out.set_peer_rank(peer.rank_plus_one - 1);
}

v1::ServicePointKind kind_of(state::ServiceKind kind) {
  switch (kind) {
    case state::ServiceKind::psp:
      return v1::SERVICE_POINT_KIND_PSP;
    case state::ServiceKind::rsp:
      return v1::SERVICE_POINT_KIND_RSP;
    case state::ServiceKind::csp:
      return v1::SERVICE_POINT_KIND_CSP;
  }
  return v1::SERVICE_POINT_KIND_UNSPECIFIED;
}

template <class Record>
void set_transition(const Record& record, std::string_view cause, v1::Transition& out) {
  set_time(record.time, *out.mutable_time());
  out.set_from_state(state_of(record.from));
  out.set_to_state(state_of(record.to));
  out.set_cause(escape(cause));
}

void set_fill(const state::EvdRecord& evd, v1::EvdFill& out) {
  out.set_fill(evd.fill.get());
  out.set_length(evd.length.get());
}

void add_paths(const state::PathsRecord& record, v1::Endpoint& out) {
  for (const state::PathRecord& path :
       std::span(record.paths, std::min<size_t>(record.count, state::kMostPaths))) {
    v1::Path& added = *out.add_paths();
    added.set_local_address(address_text(path.local));
    added.set_remote_address(address_text(path.remote));
    added.set_bytes_sent(path.bytes_sent);
    added.set_bytes_received(path.bytes_received);
    added.set_answers(path.answers != 0);
  }
}

}  // namespace

std::string host_name() {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, HOST_NAME_MAX);
  return escape(host);
}

uint64_t now() {
  return static_cast<uint64_t>(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

void set_time(uint64_t time, google::protobuf::Timestamp& out) { set_seconds(time, out); }

uint64_t time_of(const google::protobuf::Timestamp& time) {
  if (time.seconds() < 0) return 0;
  const auto seconds = static_cast<uint64_t>(time.seconds());
  if (seconds > UINT64_MAX / kSecond) return UINT64_MAX;
  return seconds * kSecond +
         std::min(static_cast<uint64_t>(std::max(time.nanos(), 0)), UINT64_MAX - seconds * kSecond);
}

std::string host_text(const state::Address& address) {
  if (address.family != AF_INET && address.family != AF_INET6) return "";
  char text[INET6_ADDRSTRLEN] = "";
  inet_ntop(static_cast<int>(address.family), address.bytes, text, sizeof text);
  if (address.family == AF_INET) return text;
  std::string host = std::string("[").append(text);
  if (address.scope != 0) host.append("%").append(std::to_string(address.scope));
  return host.append("]");
}

std::string address_text(const state::Address& address) {
  std::string text = host_text(address);
  if (address.qualifier != 0) text.append(":").append(std::to_string(address.qualifier));
  return text;
}

v1::Owner owner_of(const AdapterReader& adapter) {
  v1::Owner owner;
  owner.set_host(host_name());
  owner.set_pid(adapter.pid());
  owner.set_program(escape(adapter.card().program.view()));
  owner.set_adapter(escape(adapter.card().adapter.view()));
  owner.set_uid(adapter.user());
  owner.set_job(escape(adapter.card().job.view()));
  if (adapter.card().rank_plus_one != 0) owner.set_rank(adapter.card().rank_plus_one - 1);
  return owner;
}

void add_totals(const AdapterReader& adapter, v1::Totals& totals) {
  adapter.each_cell([&](const Cell& cell, uint32_t /*place*/) {
    if (cell.kind == Kind::service_point) totals.set_service_points(totals.service_points() + 1);
    if (cell.kind == Kind::request) totals.set_pending_requests(totals.pending_requests() + 1);
    if (cell.kind != Kind::endpoint) return;
    totals.set_endpoints(totals.endpoints() + 1);
    if (is_connected(cell.endpoint)) totals.set_connected_endpoints(totals.connected_endpoints() + 1);
  });
}

v1::EndpointState state_of(uint32_t state) {
  static_assert(v1::ENDPOINT_STATE_CONNECTED == DAT_EP_STATE_CONNECTED + 1);
  static_assert(v1::EndpointState_MAX == DAT_EP_STATE_CONNECTED_MULTI_PATH + 1);
  return state <= DAT_EP_STATE_CONNECTED_MULTI_PATH ? static_cast<v1::EndpointState>(state + 1)
                                                    : v1::ENDPOINT_STATE_UNSPECIFIED;
}

v1::Outcome outcome_of(const state::Event& event) {
  if (event.kind == state::EventKind::refused) return v1::OUTCOME_REFUSED;
  switch (event.dat_event) {
    case DAT_CONNECTION_EVENT_DISCONNECTED:
      return v1::OUTCOME_DISCONNECTED;
    case DAT_CONNECTION_EVENT_PEER_REJECTED:
    case DAT_IB_UD_CONNECTION_REJECT_EVENT:
      return v1::OUTCOME_PEER_REJECTED;
    case DAT_CONNECTION_EVENT_NON_PEER_REJECTED:
      return v1::OUTCOME_NON_PEER_REJECTED;
    case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR:
      return v1::OUTCOME_ACCEPT_COMPLETION_ERROR;
    case DAT_CONNECTION_EVENT_BROKEN:
      return v1::OUTCOME_BROKEN;
    case DAT_CONNECTION_EVENT_TIMED_OUT:
      return v1::OUTCOME_TIMED_OUT;
    case DAT_CONNECTION_EVENT_UNREACHABLE:
      return v1::OUTCOME_UNREACHABLE;
    case DAT_IB_UD_CONNECTION_ERROR_EVENT:
      return v1::OUTCOME_DATAGRAM_ERROR;
    default:
      return v1::OUTCOME_UNSPECIFIED;
  }
}

bool peer_died(const state::Event& event) {
  return outcome_of(event) == v1::OUTCOME_BROKEN && event.raw_status == ECONNRESET;
}

bool peer_died(const v1::ClosedConnection& closed) {
  return closed.outcome() == v1::OUTCOME_BROKEN && closed.raw_status() == ECONNRESET;
}

bool ends_connection(const state::Event& event) {
  return event.kind == state::EventKind::closed || event.kind == state::EventKind::refused;
}

Describer::Describer(const AdapterReader& adapter)
    : adapter_(adapter), owner_(owner_of(adapter)), now_(now()) {}

template <class Message>
void Describer::identify(uint64_t object, Message& out) const {
  out.set_id(adapter_.id().with_object(object).text());
  *out.mutable_owner() = owner_;
}

void Describer::set_age(uint64_t since, google::protobuf::Duration& out) const {
  set_seconds(now_ > since ? now_ - since : 0, out);
}

void Describer::describe(v1::Adapter& out) const {
  identify(0, out);
  out.set_transport(escape(adapter_.card().transport.view()));
  out.set_address(escape(adapter_.card().address.view()));
  out.set_api_version(adapter_.api_version());
  set_time(adapter_.card().opened, *out.mutable_open_time());
  add_totals(adapter_, *out.mutable_totals());
}

void Describer::describe(const Cells& cells, const Cell& cell, v1::ServicePoint& out) const {
  const state::ServicePointRecord& point = cell.service_point;
  identify(cell.id, out);
  out.set_kind(kind_of(point.kind));
  out.set_transport(escape(adapter_.card().transport.view()));
  out.set_address(address_text(point.address));
  out.set_backlog(point.backlog);
  out.set_pending(cells.children(cell.id).size());
  out.set_received(point.received.get());
  out.set_refused(point.refused.get());
  set_age(cell.created, *out.mutable_age());
}

void Describer::describe(const Cells& /*cells*/, const Cell& cell, v1::PendingRequest& out) const {
  identify(cell.id, out);
  set_ends(cell.request, out);
  out.set_service_point_id(adapter_.id().with_object(cell.request.service_point).text());
  out.set_private_data_size(cell.request.private_data_size);
  set_age(cell.created, *out.mutable_age());
}

void Describer::describe(const Cells& cells, const Cell& cell, v1::Endpoint& out) const {
  const state::EndpointRecord& endpoint = cell.endpoint;
  identify(cell.id, out);
  set_ends(endpoint, out);
  out.set_state(state_of(endpoint.state));
  set_age(state_since(cell), *out.mutable_state_age());
  out.set_qp_number(endpoint.qp_number);
  out.set_datagram(endpoint.datagram != 0);
  set_time(cell.created, *out.mutable_create_time());

  const state::EndpointCounters& counters = endpoint.counters;
  out.set_requests_posted(counters.requests_posted.get());
  out.set_requests_completed(counters.requests_completed.get());
  out.set_receives_posted(counters.receives_posted.get());
  out.set_receives_completed(counters.receives_completed.get());
  out.set_errors(counters.errors.get());
  out.set_bytes_sent(counters.bytes_sent.get());
  out.set_bytes_received(counters.bytes_received.get());
  if (const uint64_t last = counters.last_activity.get()) set_age(last, *out.mutable_idle_duration());

  if (const auto* evd = cells.evd(endpoint.receive_evd)) set_fill(*evd, *out.mutable_receive_evd());
  if (const auto* evd = cells.evd(endpoint.request_evd)) set_fill(*evd, *out.mutable_request_evd());
  if (const auto* evd = cells.evd(endpoint.connect_evd)) set_fill(*evd, *out.mutable_connect_evd());

  out.set_encrypted((endpoint.flags & state::kEncrypted) != 0);
  out.set_transport_reason(state::explain(endpoint.detour));
  set_peer(endpoint.peer, out);
  out.set_retransmissions(endpoint.retransmissions);
  if (const auto waits = waits_of(cells, cell, now_); !waits.empty()) {
    out.set_wait(waits.front().what);
    set_age(waits.front().since, *out.mutable_wait_age());
  }
  for (const auto& child : cells.children(cell.id)) {
    const std::optional<Cell> paths = cells.find(child.second);
    if (paths && paths->kind == Kind::paths) add_paths(paths->paths, out);
  }
}

void Describer::describe_transitions(const Cell& cell, v1::Endpoint& out) {
  const size_t count = cell.endpoint.transition_count;
  for (size_t i = count - std::min(count, state::kTransitions); i < count; ++i) {
    const state::Transition& transition = cell.endpoint.transitions[i % state::kTransitions];
    set_transition(transition, transition.cause.view(), *out.add_transitions());
  }
}

void Describer::describe(const state::Event& event, v1::ClosedConnection& out) const {
  identify(event.object, out);
  set_ends(event, out);
  set_peer(event.peer, out);
  set_time(event.time, *out.mutable_close_time());
  out.set_outcome(outcome_of(event));
  out.set_failed(event.failed != 0);
  out.set_dat_event(event.dat_event);
  out.set_stage(escape(event.step.view()));
  out.set_raw_status(event.raw_status);
  out.set_reason(escape(event.reason.view()));
  out.set_bytes_sent(event.bytes_sent);
  out.set_bytes_received(event.bytes_received);
}

void Describer::describe(const state::Event& event, v1::Event& out) const {
  identify(event.object, out);
  set_ends(event, out);
  set_time(event.time, *out.mutable_time());
  if (ends_connection(event)) {
    describe(event, *out.mutable_closed());
  } else if (event.kind == state::EventKind::requested) {
    out.mutable_requested();
  } else {
    set_transition(event, event.step.view(), *out.mutable_transition());
  }
}

void Describer::describe_adapter_event(uint64_t time, v1::Event& out) const {
  identify(0, out);
  set_time(time, *out.mutable_time());
  out.set_transport(escape(adapter_.card().transport.view()));
  out.set_local_address(escape(adapter_.card().address.view()));
}

}  // namespace redat::admin
