// The commands that list objects.
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "tools/admin/messages.h"
#include "tools/datctl/listing.h"
#include "tools/datctl/since.h"

namespace redat::datctl {
namespace {

using std::to_string;

// Prints the answer if JSON was asked for.
bool done_without_table(const Session& session, const Listing& answer) {
  if (session.json() && !session.all_failed()) answer.print_json();
  return session.json() || session.all_failed();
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
  Listing answer = Listing::fetch<v1::ListProcessesResponse>(session, selection, v1::ListProcessesRequest());
  if (done_without_table(session, answer)) return;
  ObjectTable table(session, {">PID", "STATE", ">ADAPTERS", ">LISTENERS", ">REQUESTS", ">ENDPOINTS",
                              ">CONNECTED", "LOG", "DAT"});
  answer.drain<v1::Process>([&](const v1::Process& process) {
    const v1::Totals& totals = process.totals();
    table.add(process.id(), process.owner(),
              {to_string(process.owner().pid()), process.stopped() ? "stopped" : "running",
               to_string(process.adapter_count()), to_string(totals.service_points()),
               to_string(totals.pending_requests()), to_string(totals.endpoints()),
               to_string(totals.connected_endpoints()), process.log_level(), api_versions_text(process)});
  });
  table.print({"LOG", "ADAPTERS", "DAT", "LISTENERS", "REQUESTS", "ENDPOINTS", "PID", "PROGRAM"});
}

void list_adapters(Session& session, const Selection& selection) {
  Listing answer = Listing::fetch<v1::ListAdaptersResponse>(session, selection, v1::ListAdaptersRequest());
  if (done_without_table(session, answer)) return;
  ObjectTable table(session, {"NAME", "TRANSPORT", "ADDRESS", ">LISTENERS", ">REQUESTS", ">ENDPOINTS",
                              ">CONNECTED", "DAT"});
  answer.drain<v1::Adapter>([&](const v1::Adapter& adapter) {
    const v1::Totals& totals = adapter.totals();
    table.add(
        adapter.id(), adapter.owner(),
        {adapter.owner().adapter(), adapter.transport(), adapter.address(),
         to_string(totals.service_points()), to_string(totals.pending_requests()),
         to_string(totals.endpoints()), to_string(totals.connected_endpoints()), adapter.api_version()});
  });
  table.print({"JOB", "LISTENERS", "REQUESTS", "ENDPOINTS", "DAT", "TRANSPORT", "PROGRAM"});
}

void list_listeners(Session& session, const Selection& selection) {
  Listing answer =
      Listing::fetch<v1::ListServicePointsResponse>(session, selection, v1::ListServicePointsRequest());
  if (done_without_table(session, answer)) return;
  ObjectTable table(
      session, {"KIND", "TRANSPORT", "ADDRESS", ">PENDING", ">BACKLOG", ">RECEIVED", ">REFUSED", ">AGE"});
  answer.drain<v1::ServicePoint>([&](const v1::ServicePoint& point) {
    table.add(point.id(), point.owner(),
              {kind_text(point.kind()), point.transport(), point.address(), to_string(point.pending()),
               to_string(point.backlog()), to_string(point.received()), to_string(point.refused()),
               age_text(point.age())});
  });
  table.print({"JOB", "KIND", "AGE", "RECEIVED", "BACKLOG", "TRANSPORT", "PROGRAM", "RANK"});
}

void list_requests(Session& session, const Selection& selection) {
  Listing answer =
      Listing::fetch<v1::ListPendingRequestsResponse>(session, selection, v1::ListPendingRequestsRequest());
  if (done_without_table(session, answer)) return;
  ObjectTable table(session, {"TRANSPORT", "LOCAL", "REMOTE", ">DATA", ">AGE"});
  answer.drain<v1::PendingRequest>([&](const v1::PendingRequest& request) {
    table.add(request.id(), request.owner(),
              {request.transport(), request.local_address(), request.remote_address(),
               to_string(request.private_data_size()), age_text(request.age())});
  });
  table.print({"JOB", "DATA", "TRANSPORT", "LOCAL", "PROGRAM"});
}

void list_endpoints(Session& session, const Selection& selection) {
  v1::ListEndpointsRequest request;
  request.set_state(parse_state(selection.state));
  Listing answer = Listing::fetch<v1::ListEndpointsResponse>(session, selection, request);
  if (done_without_table(session, answer)) return;
  Table::Row headings{"TRANSPORT", "STATE", ">AGE", "LOCAL", "REMOTE", ">SENT", ">RECEIVED", ">IDLE"};
  if (selection.wide) {
    headings.insert(headings.end(), {"ADAPTER", ">QP", ">SEND-Q", ">RECV-Q", ">ERRORS", ">SEND-EVD",
                                     ">RECV-EVD", "ENCRYPTED", ">PATHS"});
  }
  const bool with_wait = selection.wide || selection.stalled;
  if (with_wait) headings.emplace_back(">WAIT");
  ObjectTable table(session, headings);
  answer.drain<v1::Endpoint>([&](const v1::Endpoint& endpoint) {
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
  });
  const Table::Row expendable =
      selection.stalled ? Table::Row{"JOB", "AGE", "SENT", "RECEIVED", "IDLE", "LOCAL", "STATE", "PROGRAM"}
                        : Table::Row{"JOB", "AGE", "LOCAL", "PROGRAM", "IDLE", "RECEIVED", "SENT", "RANK"};
  table.print(selection.wide ? Table::Row() : expendable);
}

void list_closed(Session& session, const Selection& selection) {
  v1::ListClosedConnectionsRequest request;
  request.set_failed_only(selection.failed_only);
  if (selection.since) request.mutable_since()->set_seconds(parse_since(*selection.since));
  request.set_page_size(admin::kLargestPage);  // for each page, the server reads every journal
  Listing answer = Listing::fetch<v1::ListClosedConnectionsResponse>(
      session, selection, request, [](const google::protobuf::Message& item) {
        return admin::occurrence_of(static_cast<const v1::ClosedConnection&>(item));
      });
  if (done_without_table(session, answer)) return;
  ObjectTable table(session, {">UID", "DATE", "TIME", "TRANSPORT", "LOCAL", "REMOTE", "OUTCOME", "REASON"});
  const std::string today = date_text(std::time(nullptr));
  const uid_t self = geteuid();
  bool with_date = selection.since.has_value();
  bool with_user = false;
  answer.drain<v1::ClosedConnection>([&](const v1::ClosedConnection& closed) {
    const std::string date = date_text(closed.close_time().seconds());
    with_date |= date != today;
    with_user |= closed.owner().uid() != self;
    table.add(closed.id(), closed.owner(),
              {to_string(closed.owner().uid()), date, time_text(closed.close_time()), closed.transport(),
               closed.local_address(), closed.remote_address(), outcome_text(closed.outcome()),
               reason_text(closed)});
  });
  if (!with_date) table.hide("DATE");
  if (!with_user) table.hide("UID");
  // Among old failures, when and whose matter more than an id that nothing has any more.
  table.print(with_date ? Table::Row{"LOCAL", "TRANSPORT", "PROGRAM", "ID", "REMOTE", "UID"}
                        : Table::Row{"JOB", "LOCAL", "TRANSPORT", "PROGRAM", "UID", "RANK", "TIME"});
}

}  // namespace redat::datctl
