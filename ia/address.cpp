#include "ia/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "ia/error.h"

namespace redat::ia {
namespace {

// The offset and size of the host part.
std::pair<std::size_t, std::size_t> host_field(int family) {
  if (family == AF_INET) return {offsetof(sockaddr_in, sin_addr), sizeof(in_addr)};
  return {offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
}

sockaddr_in6 as_v6(const Address& address) {
  sockaddr_in6 v6{};
  std::memcpy(&v6, address.get(), sizeof v6);
  return v6;
}

int preference(const Address& address) {
  if (address.family() == AF_INET) return 2;
  return as_v6(address).sin6_scope_id == 0 ? 1 : 0;
}

// A name such as ib0 or mlx4_0 is a missing device far more often than a host. Asking DNS about each would
// stall a program that tries every line of a long dat.conf, so an undotted name must be this host's own.
bool worth_resolving(const std::string& name) {
  if (name == "localhost" || name.find_first_of(".:") != std::string::npos) return true;
  std::array<char, 256> host{};
  if (gethostname(host.data(), host.size() - 1) != 0) return false;
  const std::string own(host.data());
  return name.starts_with(own.substr(0, own.find('.')));
}

}  // namespace

std::optional<Address> Address::from(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return {};
  Address result;
  // Programs leave anything in sin_zero, so it is not copied.
  const std::size_t size = address->sa_family == AF_INET ? offsetof(sockaddr_in, sin_zero) : sizeof storage_;
  std::memcpy(&result.storage_, address, size);
  return result;
}

std::optional<Address> Address::of_device(const std::string& device) {
  for (const Interface& interface : interfaces()) {
    if (interface.name == device) return interface.address;
  }
  if (if_nametoindex(device.c_str()) != 0 || !worth_resolving(device)) return {};
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(device.c_str(), nullptr, &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::optional<Address> best;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    const auto address = from(entry->ai_addr);
    if (address && (!best || preference(*address) > preference(*best))) best = address;
  }
  return best;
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

std::vector<Interface> interface_addresses() {
  ifaddrs* list = nullptr;
  check_errno(getifaddrs(&list), "list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
  std::vector<Interface> result;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto address = Address::from(entry->ifa_addr);
    if (address && (entry->ifa_flags & IFF_UP) != 0) result.push_back({entry->ifa_name, *address});
  }
  return result;
}

std::vector<Interface> interfaces() {
  std::vector<Interface> result;
  for (Interface& interface : interface_addresses()) {
    const auto known = std::find_if(result.begin(), result.end(),
                                    [&](const Interface& other) { return other.name == interface.name; });
    if (known == result.end()) {
      result.push_back(std::move(interface));
    } else if (preference(interface.address) > preference(known->address)) {
      known->address = interface.address;
    }
  }
  return result;
}

}  // namespace redat::ia
