#pragma once

#include "ia/soft/socket_transport.h"

namespace redat::ia::soft {

class SocketListener : public Listener {
 public:
  // For a TCP listener on port 0: the one that was chosen, as a peer would dial it.
  virtual std::uint16_t chosen_port() const = 0;
};

// Listens on one port of the transport and of its fallbacks. A client that has not greeted in time is
// dropped.
std::unique_ptr<SocketListener> listen_on(Host& host, SocketTransport& first, ListenerOwner& owner,
                                          const Address& local);

// Moves the listeners that an earlier user made to where the current one finds them.
void listen_as_current_user(Host& host);

}  // namespace redat::ia::soft
