#include "ia/net/socket.h"

#include <poll.h>
#include <sys/socket.h>

#include "ia/os/cancellation.h"
#include "ia/os/error.h"

namespace redat::ia {

void switch_on(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

std::optional<Address> local_address_of(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return Address::from(reinterpret_cast<const sockaddr*>(&address));
}

Ending connect_failure(int error, const Address& remote) {
  if (error == ECONNREFUSED) return {EndReason::no_listener, error, "nothing listens on " + remote.text()};
  const bool no_path = error == ENETUNREACH || error == EHOSTUNREACH || error == ETIMEDOUT ||
                       error == ENETDOWN || error == EHOSTDOWN || error == EINVAL || error == EACCES ||
                       error == EPERM || error == EADDRNOTAVAIL;
  return {no_path ? EndReason::unreachable : EndReason::refused, error,
          "cannot reach " + remote.text() + ": " + errno_text(error)};
}

std::optional<Ending> start_connect(int socket, const Address& remote, Address& local) {
  if (uncancelled(connect, socket, remote.get(), remote.size()) != 0 && errno != EINPROGRESS)
    return connect_failure(errno, remote);
  local = local_address_of(socket).value_or(local);
  // With no listener, the kernel may pick the very port that we call, and connect the socket to itself.
  if (local.port() == remote.port() && local.same_host(remote)) return connect_failure(ECONNREFUSED, remote);
  return {};
}

int connect_status(int socket) {
  pollfd writable{socket, POLLOUT, 0};
  if (uncancelled(poll, &writable, nfds_t{1}, 0) <= 0) return EAGAIN;
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

}  // namespace redat::ia
