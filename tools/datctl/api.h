// What the commands share in asking for the API's messages and in showing them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "redat/admin/v1/admin.pb.h"
#include "tools/datctl/commands.h"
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
// "stage: reason (status N)"
std::string reason_text(const v1::ClosedConnection& closed);

// Every page of a list from one server.
template <class Response, class Request>
Response fetch_pages(Session& session, const Client& client, Request request) {
  request.set_page_size(20000);
  Response all;
  bool first = true;
  do {
    Response page;
    client.call(request, page);
    for (const std::string& warning : page.warnings()) session.warn(client, warning);
    request.set_page_token(std::exchange(*page.mutable_next_page_token(), {}));
    if (std::exchange(first, false)) {
      all.Swap(&page);
    } else {
      all.MergeFrom(page);
    }
  } while (!request.page_token().empty());
  return all;
}

// Every page of a list, by server.
template <class Response, class Request>
std::vector<std::optional<Response>> fetch_each(Session& session, const v1::Filter& filter, Request request) {
  *request.mutable_filter() = filter;
  return session.collect<Response>(
      [&](const Client& client) { return fetch_pages<Response>(session, client, request); });
}

// The same as one list.
template <class Response, class Request>
Response fetch(Session& session, const Selection& selection, const Request& request) {
  std::optional<Response> all;
  for (std::optional<Response>& answer : fetch_each<Response>(session, to_filter(selection), request)) {
    if (!all) {
      all = std::move(answer);
    } else if (answer) {
      all->MergeFrom(*answer);
    }
  }
  return std::move(all).value_or(Response());
}

// A table of objects. Each row starts with its host, if there are several servers, then its id and program,
// then its job and rank if any row has one.
class ObjectTable {
 public:
  ObjectTable(const Session& session, const Table::Row& headings);
  void add(const std::string& id, const v1::Owner& owner, const Table::Row& cells);
  // On a terminal that is too narrow, it leaves out the `expendable` columns, first to last, until the rest
  // fit, and says so. A REASON goes below its row.
  std::string text(const Table::Row& expendable) &&;

 private:
  bool with_host_;
  bool with_job_ = false;
  Table table_;
};

}  // namespace redat::datctl
