// The commands that list objects.
#include <algorithm>

#include "tools/datctl/api.h"

namespace redat::datctl {
namespace {

using std::to_string;

void output(const Session& session, const google::protobuf::Message& answer, ObjectTable& table,
            const Table::Row& expendable) {
  if (!session.all_failed()) print(session.json() ? json_line(answer) : std::move(table).text(expendable));
}

std::string size_text(uint64_t bytes) { return bytes_text(static_cast<double>(bytes)); }

// The two counters are not read at one instant.
std::string outstanding(uint64_t posted, uint64_t completed) {
  return to_string(posted - std::min(posted, completed));
}

// Those that answer, of all.
std::string paths_text(const v1::Endpoint& endpoint) {
  const auto& paths = endpoint.paths();
  const auto answering =
      std::count_if(paths.begin(), paths.end(), [](const v1::Path& path) { return path.answers(); });
  return paths.empty() ? "" : to_string(answering) + '/' + to_string(paths.size());
}

}  // namespace

void list_processes(Session& session, const Selection& selection) {
  const auto answer = fetch<v1::ListProcessesResponse>(session, selection, v1::ListProcessesRequest());
  ObjectTable table(session, {">PID", "STATE", ">ADAPTERS", ">LISTENERS", ">REQUESTS", ">ENDPOINTS",
                              ">CONNECTED", "LOG", "DAT"});
  for (const v1::Process& process : answer.processes()) {
    const v1::Totals& totals = process.totals();
    table.add(process.id(), process.owner(),
              {to_string(process.owner().pid()), process.stopped() ? "stopped" : "running",
               to_string(process.adapter_count()), to_string(totals.service_points()),
               to_string(totals.pending_requests()), to_string(totals.endpoints()),
               to_string(totals.connected_endpoints()), process.log_level(), api_versions_text(process)});
  }
  output(session, answer, table,
         {"LOG", "ADAPTERS", "DAT", "LISTENERS", "REQUESTS", "ENDPOINTS", "PID", "PROGRAM"});
}

void list_adapters(Session& session, const Selection& selection) {
  const auto answer = fetch<v1::ListAdaptersResponse>(session, selection, v1::ListAdaptersRequest());
  ObjectTable table(session, {"NAME", "TRANSPORT", "ADDRESS", ">LISTENERS", ">REQUESTS", ">ENDPOINTS",
                              ">CONNECTED", "DAT"});
  for (const v1::Adapter& adapter : answer.adapters()) {
    const v1::Totals& totals = adapter.totals();
    table.add(
        adapter.id(), adapter.owner(),
        {adapter.owner().adapter(), adapter.transport(), adapter.address(),
         to_string(totals.service_points()), to_string(totals.pending_requests()),
         to_string(totals.endpoints()), to_string(totals.connected_endpoints()), adapter.api_version()});
  }
  output(session, answer, table,
         {"JOB", "LISTENERS", "REQUESTS", "ENDPOINTS", "DAT", "TRANSPORT", "PROGRAM"});
}

void list_listeners(Session& session, const Selection& selection) {
  const auto answer =
      fetch<v1::ListServicePointsResponse>(session, selection, v1::ListServicePointsRequest());
  ObjectTable table(
      session, {"KIND", "TRANSPORT", "ADDRESS", ">PENDING", ">BACKLOG", ">RECEIVED", ">REFUSED", ">AGE"});
  for (const v1::ServicePoint& point : answer.service_points()) {
    table.add(point.id(), point.owner(),
              {kind_text(point.kind()), point.transport(), point.address(), to_string(point.pending()),
               to_string(point.backlog()), to_string(point.received()), to_string(point.refused()),
               age_text(point.age())});
  }
  output(session, answer, table,
         {"JOB", "KIND", "AGE", "RECEIVED", "BACKLOG", "TRANSPORT", "PROGRAM", "RANK"});
}

void list_requests(Session& session, const Selection& selection) {
  const auto answer =
      fetch<v1::ListPendingRequestsResponse>(session, selection, v1::ListPendingRequestsRequest());
  ObjectTable table(session, {"TRANSPORT", "LOCAL", "REMOTE", ">DATA", ">AGE"});
  for (const v1::PendingRequest& request : answer.pending_requests()) {
    table.add(request.id(), request.owner(),
              {request.transport(), request.local_address(), request.remote_address(),
               to_string(request.private_data_size()), age_text(request.age())});
  }
  output(session, answer, table, {"JOB", "DATA", "TRANSPORT", "LOCAL", "PROGRAM"});
}

void list_endpoints(Session& session, const Selection& selection) {
  v1::ListEndpointsRequest request;
  request.set_state(parse_state(selection.state));
  const auto answer = fetch<v1::ListEndpointsResponse>(session, selection, request);
  Table::Row headings{"TRANSPORT", "STATE", ">AGE", "LOCAL", "REMOTE", ">SENT", ">RECEIVED", ">IDLE"};
  if (selection.wide) {
    headings.insert(headings.end(), {"ADAPTER", ">QP", ">SEND-Q", ">RECV-Q", ">ERRORS", ">SEND-EVD",
                                     ">RECV-EVD", "ENCRYPTED", ">PATHS"});
  }
  const bool with_wait = selection.wide || selection.stalled;
  if (with_wait) headings.emplace_back(">WAIT");
  ObjectTable table(session, headings);
  for (const v1::Endpoint& endpoint : answer.endpoints()) {
    Table::Row row{endpoint.transport(),
                   state_text(endpoint.state()),
                   age_text(endpoint.state_age()),
                   endpoint.local_address(),
                   endpoint.remote_address(),
                   size_text(endpoint.bytes_sent()),
                   size_text(endpoint.bytes_received()),
                   idle_text(endpoint)};
    if (selection.wide) {
      row.insert(row.end(), {endpoint.owner().adapter(), qp_text(endpoint),
                             outstanding(endpoint.requests_posted(), endpoint.requests_completed()),
                             outstanding(endpoint.receives_posted(), endpoint.receives_completed()),
                             to_string(endpoint.errors()), fill_text(endpoint.request_evd()),
                             fill_text(endpoint.receive_evd()), endpoint.encrypted() ? "yes" : "no",
                             paths_text(endpoint)});
    }
    if (with_wait) row.push_back(wait_text(endpoint));
    table.add(endpoint.id(), endpoint.owner(), row);
  }
  const Table::Row expendable =
      selection.stalled
          ? Table::Row{"JOB", "AGE", "SENT", "RECEIVED", "IDLE", "LOCAL", "STATE", "TRANSPORT", "PROGRAM"}
          : Table::Row{"JOB", "AGE", "LOCAL", "TRANSPORT", "PROGRAM", "RECEIVED", "SENT", "IDLE", "RANK"};
  output(session, answer, table, selection.wide ? Table::Row() : expendable);
}

void list_closed(Session& session, const Selection& selection) {
  v1::ListClosedConnectionsRequest request;
  request.set_failed_only(selection.failed_only);
  auto answer = fetch<v1::ListClosedConnectionsResponse>(session, selection, request);
  auto& all = *answer.mutable_closed_connections();
  std::stable_sort(all.pointer_begin(), all.pointer_end(), [](const auto* a, const auto* b) {
    return std::pair(a->close_time().seconds(), a->close_time().nanos()) <
           std::pair(b->close_time().seconds(), b->close_time().nanos());
  });
  ObjectTable table(session, {"TIME", "TRANSPORT", "LOCAL", "REMOTE", "OUTCOME", "REASON"});
  for (const v1::ClosedConnection& closed : all) {
    table.add(closed.id(), closed.owner(),
              {time_text(closed.close_time()), closed.transport(), closed.local_address(),
               closed.remote_address(), outcome_text(closed.outcome()), reason_text(closed)});
  }
  output(session, answer, table, {"JOB", "LOCAL", "TRANSPORT", "PROGRAM", "RANK", "TIME"});
}

}  // namespace redat::datctl
