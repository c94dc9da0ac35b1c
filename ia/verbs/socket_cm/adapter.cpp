// A verbs adapter whose connections are set up over TCP, as the stock libdaploscm's are.
#include "ia/verbs/stock/adapter.h"

#include <sys/socket.h>

#include <algorithm>

#include "ia/net/lobby.h"
#include "ia/verbs/socket_cm/call.h"

namespace redat::ia::verbs {
namespace stock {
namespace {

constexpr std::uint32_t kSocketInline = 200;

// As a rule the Ethernet address, which the host's name leads to.
std::optional<Address> own_address(const std::optional<std::string>& netdev) {
  std::vector<Interface> all = interface_addresses();
  std::erase_if(all, [&](const Interface& one) {
    return one.address.family() != AF_INET || (netdev ? one.name != netdev : one.address.is_loopback());
  });
  if (all.empty()) return {};
  return std::ranges::max(all, {},
                          [](const Interface& one) {
                            return std::pair(one.has_carrier, one.name.find("ib") == std::string::npos);
                          })
      .address;
}

// A client until its request is whole.
class Caller final : public Lobby::Client {
 public:
  using Raise = std::function<void(Fd socket, const Address& remote, const Said& request)>;

  Caller(Lobby& lobby, Fd socket, const Address& remote, const Dialect& dialect, const Raise& raise)
      : Client(lobby, socket.get(), remote),
        socket_(std::move(socket)),
        remote_(remote),
        dialect_(dialect),
        raise_(raise) {}

 private:
  bool hear() override {
    for (;;) {
      if (const int error = receive_into(heard_, socket_))
        return error != EAGAIN && dropped("it closed the connection before its request");
      const auto [said, problem] = dialect_.read(heard_.bytes(), true);
      if (!problem.empty()) return dropped(problem);
      if (!said) continue;
      if (!said->offer.names_queue_pair()) return dropped("its request names no queue pair");
      stop_watching();
      raise_(std::move(socket_), remote_, *said);
      return true;
    }
  }

  Fd socket_;
  Address remote_;
  const Dialect& dialect_;
  const Raise& raise_;
  Buffer heard_;
};

Fd listen_at(const Dialect& dialect, const Address& local) {
  Address bound = socket_address(dialect, local);
  if (dialect.listens_on_every_address) bound = bound.with_host(AF_INET, {});
  Fd socket = open_socket(AF_INET);
  if (bind(socket.get(), bound.get(), bound.size()) != 0 || ::listen(socket.get(), INT32_MAX) != 0)
    fail_errno(errno, "listen on the TCP address " + bound.text());
  return socket;
}

class SocketListener final : public Listener {
 public:
  SocketListener(StockAdapter& adapter, const Dialect& dialect, ListenerOwner& owner, const Address& local)
      : socket_(listen_at(dialect, local)),
        raise_([&adapter, &dialect, &owner, local](Fd socket, const Address& remote, const Said& request) {
          auto call = std::make_unique<SocketCall>(adapter.device().engine(), dialect, std::move(socket),
                                                   local, remote, request);
          adapter.raise(owner, std::move(call), request.offer, request.private_data);
        }),
        lobby_(adapter.device().engine(), local, [this, &dialect](Fd socket, const sockaddr* peer) {
          return std::make_unique<Caller>(lobby_, std::move(socket), Address::from(peer).value_or(Address()),
                                          dialect, raise_);
        }) {
    lobby_.start(socket_);
  }
  // A child between fork and exec would keep the port after close().
  ~SocketListener() override { shutdown(socket_.get(), SHUT_RDWR); }

 private:
  Fd socket_;
  Caller::Raise raise_;
  Lobby lobby_;
};

class SocketCm final : public StockAdapter {
 public:
  SocketCm(const AdapterContext& context, const Dialect& dialect)
      : StockAdapter(context, "SCM", kSocketInline), dialect_(dialect) {
    const std::optional<std::string> netdev = text_setting("DAPL_SCM_NETDEV");
    if (const auto address = own_address(netdev)) {
      address_ = *address;
    } else if (!context.query_only) {
      fail(
          DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
          netdev
              ? "DAPL_SCM_NETDEV names " + *netdev + ", which is not up or has no IPv4 address"
              : "the socket connection manager needs an IPv4 address, and no interface but loopback has one");
    }
    Capabilities& own = described();
    own.max_private_data = static_cast<DAT_COUNT>(dialect.request_room);
    own.max_reply_private_data = static_cast<DAT_COUNT>(dialect.reply_room);
    own.datagrams = own.datagrams && dialect.has_datagrams;
    own.ports.range = context.options.ports;
    own.ports.offset = dialect.port_offset;
  }

  const Address& address() const override { return address_; }

  std::unique_ptr<Listener> listen(ListenerOwner& owner, const Address& local) override {
    device().require_present();
    return std::make_unique<SocketListener>(*this, dialect_, owner, local);
  }

  std::unique_ptr<Call> dial(CallOwner& owner, const Address& remote, const Offer& own,
                             Bytes private_data) override {
    return std::make_unique<SocketCall>(device().engine(), dialect_, owner, address_, remote, own,
                                        private_data);
  }

 private:
  const Dialect& dialect_;
  Address address_;
};

}  // namespace
}  // namespace stock

std::unique_ptr<Adapter> open_with_socket_cm(const AdapterContext& context) {
  const bool is_old = context.options.manager == conf::Manager::socket_1_2;
  return std::make_unique<stock::SocketCm>(context, is_old ? stock::kDat12 : stock::kDat2);
}

}  // namespace redat::ia::verbs
