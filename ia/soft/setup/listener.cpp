#include "ia/soft/setup/listener.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/soft/setup/authentication.h"
#include "ia/soft/setup/socket_link.h"
#include "ia/soft/udp/datagrams.h"

namespace redat::ia::soft {
namespace {

constexpr std::size_t kMostSilent = 512;
// A client that has been answered keeps its place among them for this long.
constexpr auto kTimeToFinish = std::chrono::seconds(2);
constexpr int kAcceptsPerTurn = 32;
constexpr auto kBusyPause = std::chrono::milliseconds(5);
constexpr auto kBackOff = std::chrono::milliseconds(100);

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
    link->answer(stream_, info, data, (request_.flags & wire::kMayMove) != 0 ? transport_.fallback : nullptr);
    return link;
  }

  DAT_IB_ADDR_HANDLE accept_datagram(Datagrams& endpoint, Bytes data) override {
    wire::Greeting greeting = make_greeting(wire::Kind::accept, info.local, data);
    introduce(endpoint, greeting, info.encrypted);
    if (secrets_) expect_sealed(endpoint, secrets_->incoming_datagrams);
    const DAT_IB_ADDR_HANDLE peer = remember(endpoint, info.remote, request_, secrets_.get());
    reply(greeting);
    return peer;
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

}  // namespace

// One listening socket, and its clients until they have greeted.
class Acceptor {
 public:
  Acceptor(Host& host, SocketTransport& transport, ListenerOwner& owner, const Address& local)
      : host_(host),
        engine_(host.engine),
        transport_(transport),
        owner_(owner),
        local_(local),
        patience_(host.patience),
        socket_(transport.listen(local)),
        watch_(engine_),
        back_off_(engine_) {
    start_watching();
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
      start_watching();
    } catch (const std::exception& error) {
      log(Level::warning, "the new user cannot reach ", local_, ": ", error.what());
    }
  }

 private:
  struct Client {
    Client(Engine& engine, Stream accepted) : stream(std::move(accepted)), watch(engine), deadline(engine) {}
    bool answered() const { return secrets || (authentication && authentication->has_spoken()); }
    bool waits_for_us() { return authentication && authentication->is_working(); }

    Stream stream;
    LinkInfo ends;
    Clock::time_point heard{};  // when its last step was done
    std::optional<Authentication> authentication;
    std::unique_ptr<tls::Secrets> secrets;
    GreetingReader reader;
    Watch watch;
    Timer deadline;
  };
  using Position = std::list<Client>::iterator;

  void start_watching() {
    watch_.start(socket_.get(), EPOLLIN, [this](std::uint32_t) { return accept_some(); });
  }

  void stop_listening() noexcept {
    watch_.stop();
    transport_.stop_listening(std::move(socket_), local_);
  }

  bool accept_some() {
    for (int count = 0; count < kAcceptsPerTurn; ++count) {
      if (silent_.size() >= kMostSilent && least_promising() == silent_.end()) {
        pause(kBusyPause);  // the rest wait in the kernel
        break;
      }
      sockaddr_storage peer{};
      socklen_t size = sizeof peer;
      Fd socket = Fd::attempt(accept4, socket_.get(), reinterpret_cast<sockaddr*>(&peer), &size,
                              SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (socket) {
        welcome(Stream(std::move(socket)), reinterpret_cast<const sockaddr*>(&peer));
      } else if (errno == EAGAIN) {
        return count > 0;
      } else if (errno != ECONNABORTED) {
        make_room(errno);
        break;
      }
    }
    return true;
  }

  // The socket stays readable while accept() fails, so watching it would spin.
  void make_room(int error) {
    if (const auto client = least_promising(); client != silent_.end())
      return expel(client, "its descriptor was needed");
    log(Level::warning, "cannot accept on ", local_, ": ", errno_text(error));
    pause(kBackOff);
  }

  void pause(Clock::duration length) {
    back_off_.start(length, [this] { watch_.change(EPOLLIN); });
    watch_.change(0);
  }

  // Strangers get no answer, unless they replay a peer's hello. So they push out only one another, or a
  // client that will call again.
  Position least_promising() {
    return std::ranges::find_if(silent_, [now = Clock::now()](Client& client) {
      if (client.waits_for_us()) return false;
      return !client.answered() || now - client.heard > kTimeToFinish;
    });
  }

  void welcome(Stream stream, const sockaddr* peer) {
    LinkInfo ends;
    ends.local = local_;
    if (!transport_.admit(stream, peer, ends)) return;
    if (silent_.size() >= kMostSilent) expel(least_promising(), "too many clients are silent");
    const auto client = silent_.emplace(silent_.end(), engine_, std::move(stream));
    client->ends = ends;
    try {
      if (tls::Handshakes* const handshakes = transport_.handshakes())
        client->authentication.emplace(*handshakes, tls::Role::server, [this, client] {
          client->heard = Clock::now();
          hear(client);
        });
    } catch (const std::bad_alloc&) {
      return drop(client, "out of memory");
    }
    if (hear(client)) return;
    try {
      client->deadline.start(patience_, [this, client] {
        if (!hear(client)) drop(client, "it sent no greeting, and the handshake's deadline passed");
      });
      client->watch.start(client->stream.fd(), kInputEdges,
                          [this, client](std::uint32_t) { return hear(client); });
    } catch (const std::exception& error) {
      drop(client, error.what());
    }
  }

  // Returns whether the client has left the list.
  bool hear(Position client) {
    try {
      return client->authentication ? authenticate(client) : read_greeting(client);
    } catch (const std::bad_alloc&) {
      drop(client, "out of memory");
      return true;
    }
  }

  bool authenticate(Position client) {
    const Authentication::Result result = client->authentication->advance(client->stream);
    if (result == Authentication::Result::incomplete) return false;
    if (result == Authentication::Result::failed) {
      turn_away(client, client->authentication->ending);
      return true;
    }
    client->secrets = std::make_unique<tls::Secrets>(client->authentication->secrets());
    client->authentication.reset();
    return read_greeting(client);
  }

  bool read_greeting(Position client) {
    const GreetingReader::Result result = client->reader.read(client->stream);
    if (result == GreetingReader::Result::incomplete) return false;
    client->watch.stop();
    const wire::Kind kind = client->reader.greeting.kind;
    if (result == GreetingReader::Result::failed) {
      // Tells a redat of another version which one this is.
      send_greeting(client->stream, make_greeting(wire::Kind::refuse, local_, {}));
      turn_away(client, {EndReason::refused, client->reader.error, client->reader.problem});
    } else if (kind != wire::Kind::request && kind != wire::Kind::datagram_request) {
      drop(client, "its greeting is not a request");
    } else if (kind == wire::Kind::datagram_request && !names_datagram_endpoint(client->reader.greeting)) {
      drop(client, "its greeting names no datagram endpoint");
    } else if (client->secrets &&
               is_misled(client->reader.greeting, client->stream.local_address().value_or(local_))) {
      send_refusal(client->stream, wire::kMisled);
      turn_away(client, {EndReason::refused, EKEYREJECTED, "the call was meant for another address or port"});
    } else {
      auto request = std::make_unique<SocketRequest>(transport_, std::move(client->stream), client->ends,
                                                     client->reader.greeting, std::move(client->secrets));
      silent_.erase(client);
      owner_.on_request(std::move(request));
    }
    return true;
  }

  void expel(Position client, const char* why) {
    if (hear(client) || client->waits_for_us()) return;
    if (client->authentication && !client->answered()) send_refusal(client->stream, wire::kBusy);
    drop(client, "it sent no greeting, and ", why);
  }

  // A mismatch of keys is a mistake that the operator can mend. The rest is noise.
  void turn_away(Position client, const Ending& ending) {
    if (ending.status != EKEYREJECTED) return drop(client, ending.reason);
    owner_.on_refused(client->ends, ending);
    silent_.erase(client);
  }

  void drop(Position client, const auto&... why) {
    log(Level::warning, "dropped the client ", client->ends.remote, " of ", local_, ": ", why...);
    silent_.erase(client);
  }

  Host& host_;
  Engine& engine_;
  SocketTransport& transport_;
  ListenerOwner& owner_;
  Address local_;
  std::chrono::seconds patience_;
  uid_t user_ = geteuid();
  Fd socket_;
  Watch watch_;
  Timer back_off_;
  std::list<Client> silent_;  // oldest first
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
      // The caller can mend these two. A sandbox that forbids the transport's sockets stays.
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
