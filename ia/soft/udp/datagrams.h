// Datagram endpoints over UDP. Their set-up is a greeting each way on a stream socket, which already deals
// with loss and duplicates.
#pragma once

#include <utility>

#include "ia/soft/protocol/wire.h"
#include "ia/soft/socket_transport.h"

namespace redat::ia::soft {

class LookupDialer {
 public:
  virtual std::pair<SocketTransport*, Dialed> dial(const Address& remote, Multipath multipath) = 0;
  virtual bool has_key() const { return false; }

 protected:
  ~LookupDialer() = default;
};

std::unique_ptr<Datagrams> open_datagrams(Host& host, LookupDialer& dialer, WorkOwner& work);

std::unique_ptr<Lookup> look_up(LookupOwner& owner, Datagrams& endpoint, const Address& remote,
                                Bytes private_data);

// Adds to a greeting what its reader needs to send to this endpoint.
void introduce(const Datagrams& endpoint, wire::Greeting& greeting, bool encrypted);

// Makes the address handle by which this endpoint reaches the sender of a greeting. `secrets` is null unless
// the set-up was encrypted.
DAT_IB_ADDR_HANDLE remember(Datagrams& endpoint, const Address& host, const wire::Greeting& greeting,
                            const tls::Secrets* secrets);

// From now on the endpoint takes the datagrams that are sealed with this key.
void expect_sealed(Datagrams& endpoint, const tls::DatagramKey& key);

}  // namespace redat::ia::soft
