// TCP sockets: listening, connecting, and their options.
#include "ia/tcp/transport.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

#include "ia/emulation/adapter.h"
#include "ia/emulation/socket_link.h"
#include "ia/error.h"
#include "ia/settings.h"
#include "ia/tcp/congestion.h"
#include "ia/tcp/keepalive.h"

namespace redat::ia::tcp {
namespace {

void switch_on(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

class TcpTransport final : public emulation::SocketTransport {
 public:
  explicit TcpTransport(emulation::Host& host) : common_{host, keepalive_setting(), Lingering(host.engine)} {}

  Fd listen(const Address& local) override {
    Fd socket = open_socket(local);
    if (bind(socket.get(), local.get(), local.size()) != 0 || ::listen(socket.get(), INT32_MAX) != 0) {
      fail_errno(errno, "listen on " + local.text());
    }
    return socket;
  }

  emulation::Dialed dial(const Address& remote) override {
    const Address& own = common_.host.address;
    emulation::Dialed dialed{emulation::Stream(open_socket(remote)), {"tcp", own, remote, 0}, {}};
    const int socket = dialed.stream.fd();
    // An adapter on loopback may still call other hosts; routing then picks the source.
    if (!own.is_loopback() && own.family() == remote.family()) {
      switch_on(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
      if (bind(socket, own.get(), own.size()) != 0)
        dialed.failure = emulation::connect_failure(errno, remote);
    }
    if (!dialed.failure && connect(socket, remote.get(), remote.size()) != 0 && errno != EINPROGRESS) {
      dialed.failure = emulation::connect_failure(errno, remote);
    }
    socklen_t size = sizeof(sockaddr_in6);
    if (!dialed.failure) getsockname(socket, dialed.ends.local.get(), &size);
    // With no listener, the kernel may pick the very port that we call, and connect the socket to itself.
    if (dialed.ends.local.port() == remote.port() && dialed.ends.local.same_host(remote)) {
      dialed.failure = emulation::connect_failure(ECONNREFUSED, remote);
    }
    return dialed;
  }

  bool admit(int, const sockaddr* peer, LinkInfo& ends) override {
    ends.transport = "tcp";
    ends.remote = Address::from(peer).value_or(Address());
    return true;
  }

  std::unique_ptr<emulation::SocketLink> make_link(LinkOwner& owner, WorkOwner& work) override {
    return tcp::make_link(common_, owner, work);
  }

  bool flushed() const override { return common_.lingering.flushed(); }

 private:
  Fd open_socket(const Address& address) const {
    Fd socket = Fd::make("create a TCP socket", ::socket, address.family(),
                         SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    // On outgoing sockets too, or their ports would stay closed to service points during TIME_WAIT.
    switch_on(socket.get(), SOL_SOCKET, SO_REUSEADDR);
    switch_on(socket.get(), IPPROTO_TCP, TCP_NODELAY);
    congestion_.apply(socket.get(), address.is_loopback());
    // Loopback does not vanish.
    if (!address.is_loopback()) enable_keepalive(socket.get(), common_.keepalive);
    return socket;
  }

  Common common_;
  CongestionControl congestion_;
};

const TransportEntry entry({
    .name = "tcp",
    .open =
        [](const AdapterContext& context) {
          return emulation::open_adapter(context, "tcp", {make_transport});
        },
    .built_ins = [] { return emulation::on_every_interface("redat-tcp"); },
    .rank = 2,
});

}  // namespace

std::unique_ptr<emulation::SocketTransport> make_transport(emulation::Host& host) {
  return std::make_unique<TcpTransport>(host);
}

}  // namespace redat::ia::tcp
