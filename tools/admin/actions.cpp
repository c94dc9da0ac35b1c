#include "tools/admin/actions.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "tools/admin/failure.h"
#include "tools/admin/folder.h"
#include "tools/common/escape.h"

namespace redat::admin {
namespace {

using state::Action;
using state::ActionRequest;
using state::ActionResult;
using tools::check_errno;
using tools::UniqueFd;

Failure no_answer(const ObjectId& adapter) {
  return {Code::deadline_exceeded,
          "process " + adapter.process().text() +
              " did not answer: it is stopped or stuck, and the action is withdrawn"};
}

// Returns the socket that the answer will come to, or none if the adapter has gone.
UniqueFd send_request(const Folder& folder, const ObjectId& adapter, ActionRequest request) {
  tools::FdPair reply = tools::make_socket_pair(SOCK_STREAM, "cannot make a socket");
  const int theirs = reply.second.get();
  const UniqueFd sender(check_errno(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket"));

  const UniqueFd control = folder.find_control(adapter);
  if (!control) return {};
  sockaddr_un address{AF_UNIX, {}};
  ("/proc/self/fd/" + std::to_string(control.get())).copy(address.sun_path, sizeof address.sun_path - 1);
  iovec data{&request, sizeof request};
  alignas(cmsghdr) char ancillary[CMSG_SPACE(sizeof(int))] = {};
  const msghdr message{&address, sizeof address, &data, 1, ancillary, sizeof ancillary, 0};
  auto* rights = reinterpret_cast<cmsghdr*>(ancillary);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  std::memcpy(CMSG_DATA(rights), &theirs, sizeof theirs);

  if (sendmsg(sender.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) return std::move(reply.first);
  if (errno == ENOENT || errno == ECONNREFUSED) return {};
  if (errno == EAGAIN) throw no_answer(adapter);  // its queue is full of requests that it has not read
  throw std::system_error(errno, std::generic_category(), "cannot reach the process");
}

ActionResult ask(const Folder& folder, const ObjectId& adapter, ActionRequest request, Deadline deadline) {
  request.version = state::kVersion;
  request.deadline = static_cast<uint64_t>(std::chrono::nanoseconds(deadline.time_since_epoch()).count());
  const UniqueFd reply = send_request(folder, adapter, request);
  if (!reply) return ActionResult::not_found;
  pollfd ready{reply.get(), POLLIN, 0};
  do {
    if (Deadline::clock::now() >= deadline) throw no_answer(adapter);
  } while (poll(&ready, 1, 10) <= 0);
  ActionResult result{};
  if (read(reply.get(), &result, sizeof result) != sizeof result) {
    throw Failure(Code::unavailable, "process " + adapter.process().text() +
                                         " dropped the action: it is closing, or out of file descriptors");
  }
  return result;
}

void require_done(ActionResult result, const std::string& subject) {
  switch (result) {
    case ActionResult::done:
      return;
    case ActionResult::not_found:
      throw Failure(Code::not_found, "there is no " + subject);
    case ActionResult::wrong_state:
      throw Failure(Code::failed_precondition, subject + " is not in a state that allows this");
    case ActionResult::denied:
      throw Failure(Code::permission_denied, subject + " belongs to another user");
    default:
      throw Failure(Code::invalid_argument, "the process did not understand the action on " + subject);
  }
}

void act_on_object(const Scope& scope, const std::string& text, Action action, const std::string& what,
                   Deadline deadline) {
  const ObjectId id = ObjectId::require(text);
  ActionRequest request{};
  request.action = action;
  request.object = id.object;
  require_done(ask(Folder(scope), id.with_object(0), request, deadline), what + ' ' + text);
}

}  // namespace

void disconnect_endpoint(const Scope& scope, const std::string& id, Deadline deadline) {
  act_on_object(scope, id, Action::disconnect, "endpoint", deadline);
}

void reject_request(const Scope& scope, const std::string& id, Deadline deadline) {
  act_on_object(scope, id, Action::reject, "pending request", deadline);
}

void set_log_level(const Scope& scope, const std::string& id, const std::string& level, Deadline deadline) {
  const ObjectId process = ObjectId::require(id);
  ActionRequest request{};
  request.action = Action::set_log_level;
  request.text.assign(level);
  const auto unknown_level = [&] {
    return Failure(Code::invalid_argument,
                   "'" + tools::escape(request.text.view()) +
                       "' is not a log level: use off, error, warning, info or debug");
  };
  if (request.text.view() != level) throw unknown_level();

  // The level is the process's, but each adapter publishes it, so each is told.
  const Folder cards(scope);
  Warnings ignored;
  ActionResult result = ActionResult::not_found;
  for (const ObjectId& adapter : cards.list(ignored)) {
    if (adapter.process() != process) continue;
    const ActionResult answer = ask(cards, adapter, request, deadline);
    if (answer == ActionResult::invalid) throw unknown_level();
    if (answer != ActionResult::not_found) result = answer;
  }
  require_done(result, "process " + id);
}

}  // namespace redat::admin
