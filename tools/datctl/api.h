// What the commands share in asking for the API's messages and in showing them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "redat/admin/v1/admin.pb.h"
#include "tools/datctl/commands.h"
#include "tools/datctl/table.h"
#include "tools/datctl/text.h"

namespace redat::datctl {

namespace v1 = admin::v1;

// One line of JSON: the message's fields under their .proto names, after a "version".
std::string json_line(const google::protobuf::Message& message);

google::protobuf::Duration to_duration(double seconds);
// Throws admin::Failure for an unknown transport or host.
v1::Filter to_filter(const Selection& selection);
// Throws admin::Failure for an unknown name.
v1::EndpointState parse_state(const std::string& name);

std::string state_text(v1::EndpointState state);
std::string outcome_text(v1::Outcome outcome);
std::string kind_text(v1::ServicePointKind kind);
std::string api_versions_text(const v1::Process& process);
std::string age_text(const google::protobuf::Duration& age);
std::string time_text(const google::protobuf::Timestamp& time);
std::string fill_text(const v1::EvdFill& evd);
std::string idle_text(const v1::Endpoint& endpoint);
std::string qp_text(const v1::Endpoint& endpoint);
// "RECEIVE:12s"
std::string wait_text(const v1::Endpoint& endpoint);
// "rank 3, pid 812"; empty if unknown.
template <class Connection>
std::string peer_text(const Connection& connection) {
  if (connection.peer_pid() == 0) return "";
  return (connection.has_peer_rank() ? "rank " + std::to_string(connection.peer_rank()) + ", pid " : "pid ") +
         std::to_string(connection.peer_pid());
}
// "stage: reason (status N); the peer was rank 3, pid 812"
std::string reason_text(const v1::ClosedConnection& closed);

// Visits every page of a list from one server.
template <class Response, class Request>
void each_page(Session& session, const Client& client, Request request,
               const std::function<void(Response&)>& visit) {
  // A page takes over a kilobyte an item, here and at the server. Each also costs the server a look at every
  // card.
  if (request.page_size() == 0) request.set_page_size(4000);
  do {
    Response page;
    client.call(request, page);
    for (const std::string& warning : page.warnings()) session.warn(client, warning);
    request.set_page_token(std::exchange(*page.mutable_next_page_token(), {}));
    visit(page);
  } while (!request.page_token().empty());
}

// A table of objects. Each row starts with its host, if there are several servers, then its id and program,
// then its job and rank if any row has one.
class ObjectTable {
 public:
  ObjectTable(const Session& session, const Table::Row& headings);
  void add(const std::string& id, const v1::Owner& owner, const Table::Row& cells);
  // On a terminal that is too narrow, it leaves out the `expendable` columns, first to last, until the rest
  // fit, and says so. A REASON goes below its row.
  void print(const Table::Row& expendable);
  void hide(std::string_view heading) { table_.hide(heading); }

 private:
  bool with_host_;
  bool with_job_ = false;
  Table table_;
};

}  // namespace redat::datctl
