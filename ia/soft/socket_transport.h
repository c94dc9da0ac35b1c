// What the software transports share, and the little in which they differ.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <unordered_set>

#include "ia/adapter.h"
#include "ia/address_book.h"
#include "ia/soft/memory/memory_keys.h"
#include "ia/soft/setup/stream.h"
#include "ia/soft/udp/datagram_keys.h"

namespace redat::ia::tls {
class Handshakes;
}

namespace redat::ia::soft {

struct DatagramPeer {
  Address socket;
  std::uint64_t token;
  std::shared_ptr<DatagramSealer> sealer;  // null if the set-up was not encrypted
};

class Acceptor;
class SocketLink;

// One software adapter, as its parts see it.
struct Host {
  Engine& engine;
  Lock& lock;  // the main shard's
  MemoryKeys keys;
  Address address;
  std::chrono::seconds patience;  // how long a client may take over each step of a handshake
  conf::Options options{};
  state::Peer process{};
  state::Obstacle obstacle{};  // if it would use a device, but has none
  Ports ports{options.ports, options.port_offset};
  AddressBook<DatagramPeer> peers{};
  std::unordered_set<Acceptor*> acceptors{};
};

// A socket on its way to a listener, or why there is none.
struct Dialed {
  Stream stream;
  LinkInfo ends;
  std::optional<Ending> failure;
  // If the stream must be secured. It is then connected only once its first message is ready, so that a
  // listener does not take it for a silent stranger.
  tls::Handshakes* handshakes = nullptr;
  Address destination{};  // the real one
  // Says why a socket that has connected will not do, or gives null.
  const char* (*objection)(const Stream& stream) = nullptr;
};

// A kind of stream socket on which connections are set up, and the links that result.
class SocketTransport {
 public:
  virtual ~SocketTransport() = default;

  virtual Fd listen(const Address& local) = 0;
  // A child between fork and exec would keep the port after close().
  virtual void stop_listening(Fd socket, const Address& /*local*/) noexcept {
    shutdown(socket.get(), SHUT_RDWR);
  }
  // Throws only for want of local resources.
  virtual Dialed dial(const Address& remote, Multipath multipath) = 0;
  // Fills in the transport and, if the socket tells, the remote address. False if the peer may not connect.
  virtual bool admit(Stream& stream, const sockaddr* peer, LinkInfo& ends) = 0;
  virtual std::unique_ptr<SocketLink> make_link(LinkOwner& owner, WorkOwner& work) = 0;
  // Whether a listener can be found only by the user who made it.
  virtual bool is_per_user() const { return false; }
  // Null unless its streams must be secured.
  virtual tls::Handshakes* handshakes() { return nullptr; }
  // Adds what it can do.
  virtual void describe(Capabilities& /*capabilities*/) const {}
  // As Adapter::flushed.
  virtual bool flushed() const { return true; }

  SocketTransport* fallback = nullptr;  // serves the connections that this cannot
};

using SocketTransportFactory = std::unique_ptr<SocketTransport> (*)(Host& host);

}  // namespace redat::ia::soft
