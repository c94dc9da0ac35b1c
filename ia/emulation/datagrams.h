// Datagram endpoints over UDP. Their set-up is a greeting each way on a stream socket, which already deals
// with loss and duplicates.
#pragma once

#include <utility>

#include "ia/emulation/carrier.h"
#include "ia/emulation/wire.h"

namespace redat::ia::emulation {

class Dialer {
 public:
  virtual std::pair<Carrier*, Dialed> dial(const Address& remote) = 0;

 protected:
  ~Dialer() = default;
};

std::unique_ptr<Datagrams> open_datagrams(Host& host, Dialer& dialer, WorkOwner& work);

// Adds to a greeting what its reader needs to send to this endpoint.
void introduce(const Datagrams& endpoint, wire::Greeting& greeting);

// A handle holds all there is to know of the peer, so there is nothing to free.
DAT_IB_ADDR_HANDLE address_handle(const Address& host, std::uint16_t port, std::uint64_t token);
Address check_address_handle(const DAT_IB_ADDR_HANDLE& peer);

}  // namespace redat::ia::emulation
