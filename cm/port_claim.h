#pragma once

#include "ia/net/address.h"
#include "ia/os/fd.h"

namespace redat::cm {

// Advertises to every adapter on the host that a service point uses an address and port, by binding an
// abstract Unix socket. Each transport has its own port space, so listening alone would let
// dat_psp_create_any give two adapters the same pair, by which programs tell them apart. The claim is
// advisory, and does nothing without Unix sockets.
class PortClaim {
 public:
  explicit PortClaim(const ia::Address& address);

  // Whether no other service point has a claim to it.
  bool is_alone() const;

 private:
  ia::Address address_;
  ia::Fd socket_;
  int rank_ = 0;  // which of the pair's socket names it has bound
};

}  // namespace redat::cm
