#pragma once

#include <chrono>
#include <memory>

#include "ia/emulation/socket_transport.h"
#include "ia/tcp/lingering.h"

namespace redat::ia::tcp {

// What the TCP links of one adapter share.
struct Common {
  emulation::Host& host;
  std::chrono::seconds keepalive;
  bool has_multipath;
  Lingering lingering;  // under the main lock
};

std::unique_ptr<emulation::SocketTransport> make_transport(emulation::Host& host);
std::unique_ptr<emulation::SocketLink> make_link(Common& common, LinkOwner& owner, WorkOwner& work);

}  // namespace redat::ia::tcp
