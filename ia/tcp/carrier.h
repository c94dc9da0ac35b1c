#pragma once

#include <chrono>
#include <memory>

#include "ia/emulation/carrier.h"
#include "ia/tcp/output.h"

namespace redat::ia::tcp {

// What the TCP links of one adapter share.
struct Common {
  static constexpr std::size_t kInboxSize = 64 << 10;

  emulation::Host& host;
  std::chrono::seconds keepalive;
  Farewells farewells;
  // Every link reads into this, and keeps for itself only what it cannot yet use.
  std::unique_ptr<std::byte[]> inbox;
};

std::unique_ptr<emulation::Carrier> make_carrier(emulation::Host& host);
std::unique_ptr<emulation::SocketLink> make_link(Common& common, LinkOwner& owner, WorkOwner& work);

}  // namespace redat::ia::tcp
