#pragma once

#include <chrono>
#include <memory>

#include "ia/soft/socket_transport.h"
#include "ia/soft/tcp/lingering.h"

namespace redat::ia::tcp {

// What the TCP links of one adapter share.
struct Common {
  soft::Host& host;
  std::chrono::seconds keepalive;
  bool has_multipath;
  Lingering lingering;  // under the main lock
};

std::unique_ptr<soft::SocketTransport> make_transport(soft::Host& host);
std::unique_ptr<soft::SocketLink> make_link(Common& common, LinkOwner& owner, WorkOwner& work);

}  // namespace redat::ia::tcp
