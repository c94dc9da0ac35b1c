// The commands that change something. Like kill(1), they print nothing when they succeed, unless asked for
// JSON.
#include "tools/admin/object_id.h"
#include "tools/common/number.h"
#include "tools/datctl/listing.h"

namespace redat::datctl {
namespace {

using admin::Code;
using admin::Failure;

template <class Response, class Request>
void act(Session& session, const std::string& id, Request request) {
  request.set_id(admin::ObjectId::require(id).text());
  const auto response = session.first<Response>([&](const Client& client) {
    Response answer;
    client.call(request, answer);
    return answer;
  });
  if (session.json()) print(json_line(response));
}

std::string process_id(Session& session, const std::string& process) {
  Selection selection;
  selection.pid = tools::to_number<int>(process).value_or(0);
  if (selection.pid <= 0 || std::to_string(selection.pid) != process) return process;
  std::vector<std::string> found;
  Listing::fetch<v1::ListProcessesResponse>(session, selection, v1::ListProcessesRequest())
      .drain<v1::Process>([&](const v1::Process& one) { found.push_back(one.id()); });
  if (found.size() > 1) {
    throw Failure(Code::invalid_argument, "several hosts have a process " + process + "; give its id");
  }
  if (!found.empty()) return found.front();
  if (session.status() != kSuccess) throw Failure(Code::unavailable, "cannot look up process " + process);
  throw Failure(Code::not_found, "no process " + process + " has an open adapter");
}

}  // namespace

void disconnect(Session& session, const std::string& id) {
  act<v1::DisconnectEndpointResponse>(session, id, v1::DisconnectEndpointRequest());
}

void reject(Session& session, const std::string& id) {
  act<v1::RejectPendingRequestResponse>(session, id, v1::RejectPendingRequestRequest());
}

void set_log_level(Session& session, const std::string& process, const std::string& level) {
  v1::SetLogLevelRequest request;
  request.set_level(printable(level));
  act<v1::SetLogLevelResponse>(session, process_id(session, process), request);
}

}  // namespace redat::datctl
