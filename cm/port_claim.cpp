#include "cm/port_claim.h"

#include <cerrno>

#include "ia/os/abstract_name.h"

namespace redat::cm {
namespace {

// Service points that name their qualifier can share it, one on each transport. So an address and port has
// this many socket names, one for each claim.
constexpr int kMostClaims = 4;

ia::Fd unix_socket() { return ia::Fd::attempt(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

// Binds the socket to the name, unless it is taken.
bool is_taken(const ia::Fd& socket, const ia::Address& address, int rank) {
  const ia::AbstractName name("redat/claim/" + address.text() + "/" + std::to_string(rank));
  return socket && bind(socket.get(), name.get(), name.size()) != 0 && errno == EADDRINUSE;
}

}  // namespace

PortClaim::PortClaim(const ia::Address& address) : address_(address), socket_(unix_socket()) {
  while (rank_ < kMostClaims && is_taken(socket_, address_, rank_)) ++rank_;
}

bool PortClaim::is_alone() const {
  if (rank_ != 0) return false;
  for (int rank = 1; rank < kMostClaims; ++rank) {
    if (is_taken(unix_socket(), address_, rank)) return false;
  }
  return true;
}

}  // namespace redat::cm
