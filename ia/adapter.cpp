#include "ia/adapter.h"

#include "ia/os/error.h"

namespace redat::ia {

Address Adapter::from_program(const sockaddr* given) const {
  const auto address = Address::from(given);
  if (!address)
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED, "the address is null, or neither IPv4 nor IPv6");
  if (address->is_wildcard())
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED, "the address is all zeros");
  return *address;
}

}  // namespace redat::ia
