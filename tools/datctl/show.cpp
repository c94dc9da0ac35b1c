// `datctl show`: one object in full.
#include "tools/admin/object_id.h"
#include "tools/datctl/api.h"

namespace redat::datctl {
namespace {

using admin::Code;
using admin::Failure;
using std::to_string;

Table details(const std::string& what, const std::string& id, const v1::Owner& owner) {
  Table table;
  table.add({what, id});
  table.add({"process", owner.program() + ", pid " + to_string(owner.pid()) + " on " + owner.host()});
  table.add({"uid", to_string(owner.uid())});
  if (!owner.job().empty()) table.add({"job", owner.job()});
  if (owner.has_rank()) table.add({"rank", to_string(owner.rank())});
  if (!owner.adapter().empty()) table.add({"adapter name", owner.adapter()});
  return table;
}

void add_totals(const v1::Totals& totals, Table& table) {
  table.add({"endpoints",
             to_string(totals.endpoints()) + ", " + to_string(totals.connected_endpoints()) + " connected"});
  table.add({"listeners", to_string(totals.service_points())});
  table.add({"pending requests", to_string(totals.pending_requests())});
}

template <class Connection>
void add_ends(const Connection& connection, Table& table) {
  table.add({"transport", connection.transport()});
  table.add({"local", connection.local_address()});
  table.add({"remote", connection.remote_address()});
}

std::string describe(const v1::GetProcessResponse& response) {
  const v1::Process& process = response.process();
  Table table = details("id", process.id(), process.owner());
  table.add({"state", process.stopped() ? "stopped" : "running"});
  table.add({"provider version", process.provider_version()});
  table.add({"DAT version", api_versions_text(process)});
  table.add({"log level", process.log_level()});
  table.add({"adapters", to_string(process.adapter_count())});
  add_totals(process.totals(), table);
  return table.text();
}

std::string describe(const v1::GetAdapterResponse& response) {
  const v1::Adapter& adapter = response.adapter();
  Table table = details("adapter", adapter.id(), adapter.owner());
  table.add({"transport", adapter.transport()});
  table.add({"address", adapter.address()});
  table.add({"DAT version", adapter.api_version()});
  table.add({"opened", time_text(adapter.open_time())});
  add_totals(adapter.totals(), table);
  return table.text();
}

std::string describe(const v1::GetServicePointResponse& response) {
  const v1::ServicePoint& point = response.service_point();
  Table table = details("listener", point.id(), point.owner());
  table.add({"kind", kind_text(point.kind())});
  table.add({"transport", point.transport()});
  table.add({"address", point.address()});
  table.add({"pending", to_string(point.pending()) + " of " + to_string(point.backlog())});
  table.add(
      {"requests", to_string(point.received()) + " received, " + to_string(point.refused()) + " refused"});
  table.add({"age", age_text(point.age())});
  return table.text();
}

std::string describe(const v1::GetPendingRequestResponse& response) {
  const v1::PendingRequest& request = response.pending_request();
  Table table = details("request", request.id(), request.owner());
  table.add({"listener", request.service_point_id()});
  add_ends(request, table);
  table.add({"private data", to_string(request.private_data_size()) + " bytes"});
  table.add({"age", age_text(request.age())});
  return table.text();
}

std::string describe(const v1::GetEndpointResponse& response) {
  const v1::Endpoint& endpoint = response.endpoint();
  const auto work = [](uint64_t posted, uint64_t completed) {
    return to_string(posted) + " posted, " + to_string(completed) + " completed";
  };
  Table table =
      details(endpoint.datagram() ? "datagram endpoint" : "endpoint", endpoint.id(), endpoint.owner());
  table.add({"state", state_text(endpoint.state()) + " for " + age_text(endpoint.state_age())});
  add_ends(endpoint, table);
  if (endpoint.peer_pid() != 0) table.add({"peer", peer_text(endpoint)});
  if (!endpoint.transport_reason().empty())
    table.add({"why " + endpoint.transport(), endpoint.transport_reason()});
  table.add({"encrypted", endpoint.encrypted() ? "yes" : "no"});
  for (const v1::Path& path : endpoint.paths()) {
    table.add(
        {"path", path.local_address() + " to " + path.remote_address() + (path.answers() ? "" : ", silent")});
    table.add({" ", to_string(path.bytes_sent()) + " bytes sent, " + to_string(path.bytes_received()) +
                        " received"});
  }
  table.add({"retransmissions", to_string(endpoint.retransmissions())});
  table.add({"waits for", wait_text(endpoint)});
  table.add({"QP number", qp_text(endpoint)});
  table.add({"requests", work(endpoint.requests_posted(), endpoint.requests_completed())});
  table.add({"receives", work(endpoint.receives_posted(), endpoint.receives_completed())});
  table.add({"errors", to_string(endpoint.errors())});
  table.add({"bytes", to_string(endpoint.bytes_sent()) + " sent, " + to_string(endpoint.bytes_received()) +
                          " received"});
  table.add({"idle for", idle_text(endpoint)});
  table.add({"request EVD", fill_text(endpoint.request_evd())});
  table.add({"receive EVD", fill_text(endpoint.receive_evd())});
  table.add({"connect EVD", fill_text(endpoint.connect_evd())});
  Table history({"TIME", "FROM", "TO", "CAUSE"});
  for (const v1::Transition& step : endpoint.transitions()) {
    history.add(
        {time_text(step.time()), state_text(step.from_state()), state_text(step.to_state()), step.cause()});
  }
  return endpoint.transitions().empty() ? table.text() : table.text() + '\n' + history.text();
}

std::string describe(const v1::ClosedConnection& closed) {
  Table table = details("closed connection", closed.id(), closed.owner());
  add_ends(closed, table);
  if (closed.peer_pid() != 0) table.add({"peer", peer_text(closed)});
  table.add({"ended", date_text(closed.close_time().seconds()) + ' ' + time_text(closed.close_time())});
  table.add({"outcome", outcome_text(closed.outcome())});
  table.add({"stage", closed.stage()});
  table.add({"raw status", to_string(closed.raw_status())});
  table.add({"reason", closed.reason()});
  return table.text();
}

// What `show` has found, in both forms.
struct Shown {
  std::string text;
  std::string json;

  // JSON objects are joined into one.
  void add(const std::string& more_text, const google::protobuf::Message& message) {
    text.append(text.empty() ? "" : "\n").append(more_text);
    const std::string more = json_line(message);
    json = json.empty() ? more : json.substr(0, json.rfind('}')) + more.substr(more.find(','));
  }
};

template <class Request, class Response>
bool try_get(const Client& client, const std::string& id, Shown& shown) {
  Request request;
  request.set_id(id);
  Response response;
  try {
    client.call(request, response);
  } catch (const Failure& failure) {
    if (failure.code() == Code::not_found) return false;
    throw;
  }
  shown.add(describe(response), response);
  return true;
}

// An object's id does not tell its kind, and an endpoint's last ending outlives it.
void find_object(Session& session, const Client& client, const std::string& id, Shown& shown) {
  if (!try_get<v1::GetEndpointRequest, v1::GetEndpointResponse>(client, id, shown) &&
      (try_get<v1::GetServicePointRequest, v1::GetServicePointResponse>(client, id, shown) ||
       try_get<v1::GetPendingRequestRequest, v1::GetPendingRequestResponse>(client, id, shown))) {
    return;
  }
  v1::ListClosedConnectionsRequest request;
  request.mutable_filter()->set_id(id);
  v1::ListClosedConnectionsResponse closed;
  const auto add = [&](const v1::ListClosedConnectionsResponse& page) { closed.MergeFrom(page); };
  each_page<v1::ListClosedConnectionsResponse>(session, client, request, add);
  request.mutable_since();  // the history, which is slower to read
  if (shown.text.empty() && closed.closed_connections().empty())
    each_page<v1::ListClosedConnectionsResponse>(session, client, request, add);
  if (!closed.closed_connections().empty())
    shown.add(describe(*closed.closed_connections().rbegin()), closed);
}

}  // namespace

void show(Session& session, const std::string& id) {
  const admin::ObjectId parsed = admin::ObjectId::require(id);
  const Shown found = session.first<Shown>([&](const Client& client) {
    Shown shown;
    if (parsed.adapter == 0) {
      try_get<v1::GetProcessRequest, v1::GetProcessResponse>(client, id, shown);
    } else if (parsed.object == 0) {
      try_get<v1::GetAdapterRequest, v1::GetAdapterResponse>(client, id, shown);
    } else {
      find_object(session, client, id, shown);
    }
    if (shown.text.empty()) throw Failure(Code::not_found, "nothing has the id " + id);
    return shown;
  });
  print(session.json() ? found.json : found.text);
}

}  // namespace redat::datctl
