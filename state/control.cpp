#include "state/control.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "ia/os/fd.h"
#include "state/publisher.h"

namespace redat::state {
namespace {

struct Received {
  ActionRequest request{};
  bool whole = false;
  bool trusted = false;
  ia::Fd reply;
};

bool receive(int control, Received& received) {
  iovec data{&received.request, sizeof received.request};
  alignas(cmsghdr) char ancillary[CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(sizeof(int))];
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = ancillary;
  message.msg_controllen = sizeof ancillary;
  const ia::StandardStreamGuard guard;
  const ssize_t size = recvmsg(control, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC | MSG_TRUNC);
  if (size < 0) return false;
  received.whole = size == sizeof received.request;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_type == SCM_CREDENTIALS) {
      ucred sender{};
      std::memcpy(&sender, CMSG_DATA(part), sizeof sender);
      received.trusted = sender.uid == geteuid() || sender.uid == 0;
    } else if (part->cmsg_type == SCM_RIGHTS) {
      // The padding has room for a second descriptor: keep the last and close the rest.
      for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
        int descriptor = -1;
        std::memcpy(&descriptor, CMSG_DATA(part) + at, sizeof descriptor);
        received.reply = ia::Fd(descriptor);
      }
    }
  }
  return true;
}

// A request can wait for as long as the process is stopped; by then nobody expects it to take effect.
bool still_wanted(const Received& received) {
  pollfd reply{received.reply.get(), 0, 0};
  return received.reply && poll(&reply, 1, 0) == 0;
}

ActionResult perform(const ActionRequest& request, Actions& actions) {
  switch (request.action) {
    case Action::disconnect:
      return actions.disconnect(request.object);
    case Action::reject:
      return actions.reject(request.object);
    case Action::set_log_level:
      return actions.set_log_level(request.text.view());
  }
  return ActionResult::invalid;
}

}  // namespace

void serve_requests(int control, Actions& actions) {
  for (;;) {
    Received received;
    if (!receive(control, received)) return;
    if (!still_wanted(received)) continue;
    ActionResult result = ActionResult::invalid;
    if (!received.trusted) {
      result = ActionResult::denied;
    } else if (received.whole && received.request.version == kVersion) {
      if (coarse_now() > received.request.deadline) continue;
      result = perform(received.request, actions);
    }
    send(received.reply.get(), &result, sizeof result, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

}  // namespace redat::state
