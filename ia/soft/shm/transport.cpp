// Finding a shm peer: listeners are abstract Unix sockets, so they are per network namespace and leave no
// file.
#include "ia/soft/shm/transport.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "ia/os/abstract_name.h"
#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/os/memcheck.h"
#include "ia/os/settings.h"
#include "ia/soft/adapter.h"
#include "ia/soft/setup/socket_link.h"

namespace redat::ia::shm {
namespace {

AbstractName socket_name(const Address& address) {
  return AbstractName("redat/" + std::to_string(geteuid()) + "/" + address.text());
}

Fd unix_socket() {
  return Fd::make("create a Unix socket", socket, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool is_local(const Address& address) {
  if (address.is_loopback()) return true;
  const Fd probe = Fd::attempt(socket, address.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0);
  return bind(probe.get(), address.with_port(0).get(), address.size()) == 0;
}

class ShmTransport final : public soft::SocketTransport {
 public:
  explicit ShmTransport(soft::Host& host)
      : host_(host), settings_{OptionalCalls("REDAT_SHM_CMA"), under_memcheck()} {}

  Fd listen(const Address& local) override {
    Fd socket = unix_socket();
    const AbstractName name = socket_name(local);
    if (bind(socket.get(), name.get(), name.size()) != 0 || ::listen(socket.get(), INT32_MAX) != 0) {
      fail_errno(errno, "listen on " + local.text());
    }
    return socket;
  }

  soft::Dialed dial(const Address& remote, Multipath) override {
    // No port is used, but applications and operators tell connections apart by one.
    const auto port = static_cast<std::uint16_t>(32768 + dialed_++ % 32768);
    soft::Dialed dialed{soft::Stream(unix_socket()), {"shm", host_.address.with_port(port), remote, 0}, {}};
    const AbstractName name = socket_name(remote);
    if (connect(dialed.stream.fd(), name.get(), name.size()) == 0) {
      if (credentials_of(dialed.stream.fd()).uid != geteuid()) {
        dialed.failure = {EndReason::refused, EACCES, "another user's process listens on " + remote.text()};
      }
    } else if (const int error = errno; error == EAGAIN) {
      dialed.failure = {EndReason::busy, error,
                        "the listener on " + remote.text() + " is not taking requests"};
    } else if (is_local(remote)) {
      dialed.failure = connect_failure(error, remote);
    } else {
      dialed.failure = {EndReason::unreachable, EHOSTUNREACH,
                        "shared memory does not reach " + remote.host_text() + ", which is another host"};
    }
    return dialed;
  }

  bool admit(soft::Stream& stream, const sockaddr*, LinkInfo& ends) override {
    ends.transport = "shm";
    const ucred peer = credentials_of(stream.fd());
    const bool same_user = peer.uid == geteuid();
    if (!same_user) log(Level::warning, "dropped process ", peer.pid, ": it belongs to user ", peer.uid);
    return same_user;
  }
  bool is_per_user() const override { return true; }

  std::unique_ptr<soft::SocketLink> make_link(LinkOwner& owner, WorkOwner& work) override {
    return shm::make_link(host_, owner, work, settings_);
  }

 private:
  soft::Host& host_;
  const Settings settings_;
  std::uint32_t dialed_ = static_cast<std::uint32_t>(random_bits());
};

const TransportEntry registered({
    .name = "shm",
    .open =
        [](const AdapterContext& context) { return soft::open_adapter(context, "shm", {make_transport}); },
    .built_ins =
        [] {
          return std::vector<BuiltIn>{{"redat-shm", "127.0.0.1"}};
        },
    .rank = 1,
});

}  // namespace

ucred credentials_of(int socket) {
  ucred peer{0, static_cast<uid_t>(-1), 0};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

std::unique_ptr<soft::SocketTransport> make_transport(soft::Host& host) {
  return std::make_unique<ShmTransport>(host);
}

}  // namespace redat::ia::shm
