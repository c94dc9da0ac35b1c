// TCP sockets: listening, connecting, and their options.
#include "ia/soft/tcp/transport.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/os/settings.h"
#include "ia/soft/adapter.h"
#include "ia/soft/setup/socket_link.h"
#include "ia/soft/tcp/congestion.h"
#include "ia/soft/tcp/keepalive.h"
#include "ia/soft/tcp/multipath.h"
#include "ia/soft/tls/handshakes.h"
#include "ia/soft/tls/key_file.h"

namespace redat::ia::tcp {
namespace {

// IP_BIND_ADDRESS_NO_PORT, from Linux 4.2. Without it, each outgoing connection takes a port of its own.
constexpr int kBindWithoutPort = 24;

// Unless an option says otherwise, an adapter off loopback supports multipath, for the connects that ask for
// it.
bool wants_multipath(const soft::Host& host) {
  return host.options.multipath.value_or(!host.address.is_loopback());
}

const char* unless_multipath(const soft::Stream& stream) {
  return is_multipath(stream)
             ? nullptr
             : "the connect requires multipath, which the peer or the network does not offer";
}

class TcpTransport final : public soft::SocketTransport {
 public:
  explicit TcpTransport(soft::Host& host)
      : host_(host),
        common_{host, keepalive_setting(), wants_multipath(host) && kernel_has_multipath(),
                Lingering(host.engine)},
        always_multipath_(common_.has_multipath && host.options.multipath.has_value()),
        join_ports_(host.engine) {
    if (!host.options.key_file.empty()) {
      handshakes_.emplace(host.engine, host.options.key_file);
    } else if (host.options.key_by_default && !host.address.is_loopback()) {
      use_users_key();
    }
    if (host.options.multipath == true && !common_.has_multipath)
      log(Level::warning, "this kernel has no Multipath TCP, or has it switched off, so TCP is plain");
  }

  void describe(Capabilities& capabilities) const override {
    capabilities.cipher = handshakes_ ? tls::name_of(tls::best_suite()) : "";
    capabilities.multipath = common_.has_multipath;
    capabilities.ports = host_.ports;
  }
  tls::Handshakes* handshakes() override { return handshakes_ ? &*handshakes_ : nullptr; }

  Fd listen(const Address& local) override {
    const Address real = local.with_port(host_.ports.shifted(local.port()));
    if (Fd kept = join_ports_.reclaim(real.port())) return kept;
    Fd socket = open_socket(local, common_.has_multipath);
    // A peer adds a path by calling the same port on another address. admit() keeps to the adapter's.
    const Address bound = takes_paths(local) ? real.with_host(real.family(), {}) : real;
    if (takes_paths(local) && bound.family() == AF_INET6) switch_on(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY);
    if (bind(socket.get(), bound.get(), bound.size()) == 0 && ::listen(socket.get(), INT32_MAX) == 0)
      return socket;
    if (errno != EADDRINUSE) fail_errno(errno, "listen on " + real.text());
    fail(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE,
         "cannot listen on " + real.text() +
             ": the TCP port is in use. If it is the program's own, set REDAT_PORT_OFFSET on every host "
             "to move qualifiers away from it");
  }

  void stop_listening(Fd socket, const Address& local) noexcept override {
    join_ports_.adopt(socket, host_.ports.shifted(local.port()));
    if (socket) SocketTransport::stop_listening(std::move(socket), local);
  }

  soft::Dialed dial(const Address& asked, Multipath multipath) override {
    const Address& own = host_.address;
    const Address remote = asked.with_port(host_.ports.shifted(asked.port()));
    const bool tries = always_multipath_ || (common_.has_multipath && multipath != Multipath::unasked);
    soft::Dialed dialed{
        soft::Stream(open_socket(remote, tries)), {"tcp", own, asked, 0}, {}, handshakes(), remote};
    if (multipath == Multipath::required) dialed.objection = unless_multipath;
    const int socket = dialed.stream.fd();
    // An adapter on loopback may still call other hosts; routing then picks the source.
    if (!own.is_loopback() && own.family() == remote.family()) {
      switch_on(socket, IPPROTO_IP, kBindWithoutPort);
      if (bind(socket, own.get(), own.size()) != 0) dialed.failure = connect_failure(errno, remote);
    }
    if (!dialed.failure && !handshakes_) dialed.failure = start_connect(socket, remote, dialed.ends.local);
    return dialed;
  }

  bool admit(soft::Stream& stream, const sockaddr* peer, LinkInfo& ends) override {
    ends.transport = "tcp";
    ends.remote = Address::from(peer).value_or(Address());
    if (!common_.has_multipath) return true;
    if (takes_paths(ends.local) && !stream.local_address().value_or(Address()).same_host(ends.local))
      return false;
    // Older kernels do not pass a multipath listener's options on.
    set_options(stream.fd(), ends.local);
    if (always_multipath_ && is_multipath(stream))
      join_ports_.keep_for(stream, host_.ports.shifted(ends.local.port()));
    return true;
  }

  std::unique_ptr<soft::SocketLink> make_link(LinkOwner& owner, WorkOwner& work) override {
    return tcp::make_link(common_, owner, work);
  }

  bool flushed() const override { return common_.lingering.flushed(); }

 private:
  // The program may go on to another adapter and say nothing, so a failure is printed.
  void use_users_key() {
    try {
      handshakes_.emplace(host_.engine, tls::users_key_file());
    } catch (const Error& error) {
      const std::string reason = std::string("an adapter that redat chose needs a key on a network: ") +
                                 error.what() + ". Set REDAT_KEY_FILE to a key file, or to none";
      warn_once(reason);
      throw Error(error.code(), reason);
    }
  }

  bool takes_paths(const Address& local) const { return always_multipath_ && !local.is_loopback(); }

  Fd open_socket(const Address& address, bool multipath) const {
    constexpr int kType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    Fd socket = multipath ? Fd::attempt(::socket, address.family(), kType, kMultipathProtocol) : Fd();
    if (!socket) socket = Fd::make("create a TCP socket", ::socket, address.family(), kType, 0);
    // On outgoing sockets too, or their ports would stay closed to service points during TIME_WAIT.
    switch_on(socket.get(), SOL_SOCKET, SO_REUSEADDR);
    congestion_.apply(socket.get(), address.is_loopback());
    set_options(socket.get(), address);
    return socket;
  }

  void set_options(int socket, const Address& address) const {
    switch_on(socket, IPPROTO_TCP, TCP_NODELAY);
    // Loopback does not vanish.
    if (!address.is_loopback()) enable_keepalive(socket, common_.keepalive);
  }

  soft::Host& host_;
  std::optional<tls::Handshakes> handshakes_;
  Common common_;
  bool always_multipath_;
  JoinPorts join_ports_;
  CongestionControl congestion_;
};

const TransportEntry registered({
    .name = "tcp",
    .open =
        [](const AdapterContext& context) { return soft::open_adapter(context, "tcp", {make_transport}); },
    .built_ins = [] { return soft::on_every_interface("redat-tcp"); },
    .rank = 2,
});

}  // namespace

std::unique_ptr<soft::SocketTransport> make_transport(soft::Host& host) {
  return std::make_unique<TcpTransport>(host);
}

}  // namespace redat::ia::tcp
