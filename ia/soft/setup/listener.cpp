#include "ia/soft/setup/listener.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <list>

#include "ia/net/lobby.h"
#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/soft/setup/authentication.h"
#include "ia/soft/setup/socket_link.h"
#include "ia/soft/udp/datagrams.h"

namespace redat::ia::soft {
namespace {

// A client that has been answered keeps its place in the lobby for this long.
constexpr auto kTimeToFinish = std::chrono::seconds(2);

class SocketRequest final : public Request {
 public:
  SocketRequest(SocketTransport& transport, Stream stream, const LinkInfo& ends,
                const wire::Greeting& greeting, std::unique_ptr<tls::Secrets> secrets)
      : transport_(transport), stream_(std::move(stream)), request_(greeting), secrets_(std::move(secrets)) {
    info = ends;
    info.encrypted = secrets_ != nullptr;
    info.peer = process_of(greeting);
    if (info.remote.is_wildcard()) info.remote = sender_of(greeting);
    private_data.assign(data_of(greeting).begin(), data_of(greeting).end());
    datagram = greeting.kind == wire::Kind::datagram_request;
  }
  ~SocketRequest() override { reply(make_greeting(wire::Kind::refuse, info.local, {})); }

  std::unique_ptr<Link> accept(LinkOwner& owner, WorkOwner& work, Bytes data) override {
    std::unique_ptr<SocketLink> link = transport_.make_link(owner, work);
    link->answer(stream_, info, request_, data,
                 (request_.flags & wire::kMayMove) != 0 ? transport_.fallback : nullptr);
    return link;
  }

  std::unique_ptr<Lookup> accept_datagram(LookupOwner& owner, Datagrams& endpoint, Bytes data) override {
    wire::Greeting greeting = make_greeting(wire::Kind::accept, info.local, data);
    introduce(endpoint, greeting, info.encrypted);
    if (secrets_) expect_sealed(endpoint, secrets_->incoming_datagrams);
    const DAT_IB_ADDR_HANDLE peer = remember(endpoint, info.remote, request_, secrets_.get());
    reply(greeting);
    owner.on_found(peer, {});
    return nullptr;
  }

  void reject(Bytes data) override { reply(make_greeting(wire::Kind::reject, info.local, data)); }

 private:
  void reply(const wire::Greeting& greeting) {
    if (stream_) send_greeting(stream_, greeting);
    stream_.close();
  }

  SocketTransport& transport_;
  Stream stream_;
  wire::Greeting request_;
  std::unique_ptr<tls::Secrets> secrets_;
};

// A client until it has greeted.
class Caller final : public Lobby::Client {
 public:
  Caller(Lobby& lobby, SocketTransport& transport, ListenerOwner& owner, Stream stream, const LinkInfo& ends)
      : Client(lobby, stream.fd(), ends.remote),
        transport_(transport),
        owner_(owner),
        stream_(std::move(stream)),
        ends_(ends) {
    if (tls::Handshakes* const handshakes = transport.handshakes()) {
      authentication_.emplace(*handshakes, tls::Role::server, [this] {
        heard_ = Clock::now();
        hear_now();
      });
    }
  }

 private:
  bool answered() const { return secrets_ || (authentication_ && authentication_->has_spoken()); }

  // Only a client with the key gets an answer, or one that replays such a client's hello. So a flood of
  // strangers can expel only other strangers, or an unanswered peer, which is told to call again.
  bool may_be_expelled(Clock::time_point now) override {
    if (authentication_ && authentication_->is_working()) return false;
    return !answered() || now - heard_ > kTimeToFinish;
  }

  void on_expelled() override {
    if (authentication_ && !answered()) send_refusal(stream_, wire::kBusy);
  }

  bool hear() override {
    if (!authentication_) return read_greeting();
    const Authentication::Result result = authentication_->advance(stream_);
    if (result == Authentication::Result::incomplete) return false;
    if (result == Authentication::Result::failed) return turned_away(authentication_->ending);
    secrets_ = std::make_unique<tls::Secrets>(authentication_->secrets());
    authentication_.reset();
    return read_greeting();
  }

  bool read_greeting() {
    const GreetingReader::Result result = reader_.read(stream_);
    if (result == GreetingReader::Result::incomplete) return false;
    stop_watching();
    if (result == GreetingReader::Result::failed) {
      // Tells a redat of another version which one this is.
      send_greeting(stream_, make_greeting(wire::Kind::refuse, ends_.local, {}));
      return turned_away({EndReason::refused, reader_.error, reader_.problem});
    }
    const wire::Greeting& greeting = reader_.greeting;
    if (greeting.kind != wire::Kind::request && greeting.kind != wire::Kind::datagram_request)
      return dropped("its greeting is not a request");
    if (greeting.kind == wire::Kind::datagram_request && !names_datagram_endpoint(greeting))
      return dropped("its greeting names no datagram endpoint");
    if (secrets_ && is_misled(greeting, stream_.local_address().value_or(ends_.local))) {
      send_refusal(stream_, wire::kMisled);
      return turned_away(
          {EndReason::refused, EKEYREJECTED, "the call was meant for another address or port"});
    }
    owner_.on_request(std::make_unique<SocketRequest>(transport_, std::move(stream_), ends_, greeting,
                                                      std::move(secrets_)));
    return true;
  }

  // Only a mismatch of keys is recorded for the operator, who can mend it. Other failures are just logged.
  bool turned_away(const Ending& ending) {
    if (ending.status != EKEYREJECTED) return dropped(ending.reason);
    owner_.on_refused(ends_, ending);
    return true;
  }

  SocketTransport& transport_;
  ListenerOwner& owner_;
  Stream stream_;
  LinkInfo ends_;
  Clock::time_point heard_{};  // when its last step was done
  std::optional<Authentication> authentication_;
  std::unique_ptr<tls::Secrets> secrets_;
  GreetingReader reader_;
};

}  // namespace

// One listening socket.
class Acceptor {
 public:
  Acceptor(Host& host, SocketTransport& transport, ListenerOwner& owner, const Address& local)
      : host_(host),
        transport_(transport),
        local_(local),
        socket_(transport.listen(local)),
        lobby_(host.engine, local,
               [this, &owner](Fd socket, const sockaddr* peer) -> std::unique_ptr<Lobby::Client> {
                 Stream stream(std::move(socket));
                 LinkInfo ends;
                 ends.local = local_;
                 if (!transport_.admit(stream, peer, ends)) return nullptr;
                 return std::make_unique<Caller>(lobby_, transport_, owner, std::move(stream), ends);
               }) {
    lobby_.start(socket_);
    if (transport.is_per_user()) host.acceptors.insert(this);
  }
  ~Acceptor() {
    host_.acceptors.erase(this);
    stop_listening();
  }

  std::uint16_t chosen_port() const {
    Address bound;
    socklen_t size = sizeof(sockaddr_in6);
    check_errno(getsockname(socket_.get(), bound.get(), &size), "find a listener's port");
    return host_.ports.unshifted(bound.port());
  }

  void listen_as_current_user() {
    if (user_ == geteuid()) return;
    try {
      Fd socket = transport_.listen(local_);
      stop_listening();
      socket_ = std::move(socket);
      user_ = geteuid();
      lobby_.start(socket_);
    } catch (const std::exception& error) {
      log(Level::warning, "the new user cannot reach ", local_, ": ", error.what());
    }
  }

 private:
  void stop_listening() noexcept {
    lobby_.stop();
    transport_.stop_listening(std::move(socket_), local_);
  }

  Host& host_;
  SocketTransport& transport_;
  Address local_;
  uid_t user_ = geteuid();
  Fd socket_;
  Lobby lobby_;
};

namespace {

std::unique_ptr<SocketListener> listen_at(Host& host, SocketTransport& first, ListenerOwner& owner,
                                          const Address& local) {
  struct Acceptors final : SocketListener {
    std::uint16_t chosen_port() const override { return all.back().chosen_port(); }
    std::list<Acceptor> all;
  };
  auto listener = std::make_unique<Acceptors>();
  for (SocketTransport* transport = &first; transport != nullptr; transport = transport->fallback) {
    try {
      listener->all.emplace_back(host, *transport, owner, local);
    } catch (const Error& error) {
      // The program can act on a port in use or a lack of resources, so those are reported. Any other error,
      // such as a sandbox that forbids these sockets, only leaves this transport out.
      const auto type = DAT_GET_TYPE(error.code());
      if (transport->fallback == nullptr || type == DAT_CONN_QUAL_IN_USE ||
          type == DAT_INSUFFICIENT_RESOURCES)
        throw;
      log(Level::info, "only the next transport listens on ", local, ": ", error.what());
    }
  }
  return listener;
}

}  // namespace

std::unique_ptr<SocketListener> listen_on(Host& host, SocketTransport& first, ListenerOwner& owner,
                                          const Address& local) {
  if (local.port() != 0 || !host.ports.range) return listen_at(host, first, owner, local);
  for (std::uint64_t start = random_bits() >> 1, tried = 0; tried < host.ports.choices(); ++tried) {
    try {
      return listen_at(host, first, owner,
                       local.with_port(host.ports.unshifted(host.ports.choice(start + tried))));
    } catch (const Error& error) {
      if (DAT_GET_TYPE(error.code()) != DAT_CONN_QUAL_IN_USE) throw;
    }
  }
  fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE, host.ports.none_free());
}

void listen_as_current_user(Host& host) {
  for (Acceptor* const acceptor : host.acceptors) acceptor->listen_as_current_user();
}

}  // namespace redat::ia::soft
