#pragma once

#include "ia/net/address.h"
#include "ia/os/fd.h"

namespace redat::cm {

// Shows every adapter on the host that a service point holds an address and port. Each transport has ports of
// its own, so listening does not, and programs tell their adapters apart by that pair. It forbids nothing,
// and shows nothing where Unix sockets cannot be had.
class PortClaim {
 public:
  explicit PortClaim(const ia::Address& address);

  // Whether no other service point has a claim to it.
  bool is_alone() const;

 private:
  ia::Address address_;
  ia::Fd socket_;
  int rank_ = 0;  // among the claims
};

}  // namespace redat::cm
