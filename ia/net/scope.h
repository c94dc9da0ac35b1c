#pragma once

#include "ia/net/address.h"

namespace redat::ia::soft {

// The scope that came with a link-local address is the peer's number for its interface. This replaces it by
// ours, for an adapter on `own`. Any other address is returned as it is.
Address in_own_scope(const Address& remote, const Address& own);

std::uint32_t scope_of(const Address& address);
Address with_scope(Address address, std::uint32_t scope);

}  // namespace redat::ia::soft
