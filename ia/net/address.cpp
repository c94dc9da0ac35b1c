#include "ia/net/address.h"

#include <arpa/inet.h>

#include <array>
#include <cstring>
#include <utility>

namespace redat::ia {
namespace {

// The offset and size of the host part.
std::pair<std::size_t, std::size_t> host_field(int family) {
  if (family == AF_INET) return {offsetof(sockaddr_in, sin_addr), sizeof(in_addr)};
  return {offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
}

}  // namespace

std::optional<Address> Address::from(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return {};
  Address result;
  // Programs leave anything in sin_zero, so it is not copied.
  const std::size_t size = address->sa_family == AF_INET ? offsetof(sockaddr_in, sin_zero) : sizeof storage_;
  std::memcpy(&result.storage_, address, size);
  if (result.family() == AF_INET || !IN6_IS_ADDR_V4MAPPED(&result.storage_.sin6_addr)) return result;
  HostBytes host = result.host();
  std::copy(host.end() - sizeof(in_addr), host.end(), host.begin());
  return result.with_host(AF_INET, host);
}

Address Address::with_port(std::uint16_t port) const {
  Address result = *this;
  result.storage_.sin6_port = htons(port);
  return result;
}

Address::HostBytes Address::host() const {
  HostBytes bytes{};
  const auto [offset, size] = host_field(family());
  std::memcpy(bytes.data(), reinterpret_cast<const std::byte*>(&storage_) + offset, size);
  return bytes;
}

Address Address::with_host(int new_family, const HostBytes& host) const {
  Address result = new_family == family() ? *this : Address().with_port(port());
  result.storage_.sin6_family = static_cast<sa_family_t>(new_family);
  const auto [offset, size] = host_field(new_family);
  std::memcpy(reinterpret_cast<std::byte*>(&result.storage_) + offset, host.data(), size);
  return result;
}

bool Address::is_wildcard() const { return host() == HostBytes{}; }

bool Address::is_loopback() const {
  if (family() == AF_INET) return host()[0] == std::byte{IN_LOOPBACKNET};
  return IN6_IS_ADDR_LOOPBACK(&storage_.sin6_addr);
}

bool Address::same_host(const Address& other) const {
  return family() == other.family() && host() == other.host();
}

std::string Address::host_text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family(), host().data(), text.data(), text.size());
  return text.data();
}

std::string Address::text() const {
  return (family() == AF_INET ? host_text() : "[" + host_text() + "]") + ":" + std::to_string(port());
}

}  // namespace redat::ia
