#include "ia/net/scope.h"

#include <algorithm>
#include <tuple>

namespace redat::ia::soft {
namespace {

const sockaddr_in6& as_v6(const Address& address) {
  return *reinterpret_cast<const sockaddr_in6*>(address.get());
}

bool is_link_local(const Address& address) {
  return address.family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&as_v6(address).sin6_addr);
}

}  // namespace

std::uint32_t scope_of(const Address& address) {
  return is_link_local(address) ? as_v6(address).sin6_scope_id : 0;
}

Address with_scope(Address address, std::uint32_t scope) {
  if (is_link_local(address)) reinterpret_cast<sockaddr_in6*>(address.get())->sin6_scope_id = scope;
  return address;
}

Address in_own_scope(const Address& remote, const Address& own) {
  if (!is_link_local(remote)) return remote;
  if (is_link_local(own)) return with_scope(remote, scope_of(own));

  std::vector<Interface> all = interface_addresses();
  const auto holder =
      std::ranges::find_if(all, [&](const Interface& one) { return one.address.same_host(own); });
  const std::string own_name = holder != all.end() ? holder->name : "";
  std::erase_if(all, [](const Interface& one) { return !is_link_local(one.address); });
  // An adapter on loopback has no link of its own. For it, the given scope counts if it names a link here.
  const auto best = std::ranges::max_element(all, {}, [&](const Interface& one) {
    return std::tuple(one.name == own_name, one.address.same_host(remote),
                      scope_of(one.address) == scope_of(remote));
  });
  return best != all.end() ? with_scope(remote, scope_of(best->address)) : remote;
}

}  // namespace redat::ia::soft
