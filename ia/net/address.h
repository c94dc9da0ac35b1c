#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace redat::ia {

// An IPv4 or IPv6 address with a port. The default is 0.0.0.0:0.
class Address {
 public:
  Address() { storage_.sin6_family = AF_INET; }

  // Empty for another family. Reads only the bytes that the family has. An IPv4-mapped address becomes IPv4.
  static std::optional<Address> from(const sockaddr* address);
  // All 28 bytes as they are.
  explicit Address(const sockaddr_in6& address) : storage_(address) {}
  // A numeric address, a subnet, an interface name or a host name, tried in that order. A subnet that is
  // malformed, or holds no address of this host, throws. IPv4 is preferred, because
  // legacy programs pass on only 16 bytes of an address.
  static std::optional<Address> of_device(const std::string& device);

  int family() const { return storage_.sin6_family; }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  const sockaddr_in6& as_ipv6() const { return storage_; }
  socklen_t size() const { return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6); }
  std::uint16_t port() const { return ntohs(storage_.sin6_port); }
  Address with_port(std::uint16_t port) const;
  // The host part alone; an IPv4 one takes the first four bytes.
  using HostBytes = std::array<std::byte, 16>;
  HostBytes host() const;
  Address with_host(int family, const HostBytes& host) const;
  bool is_wildcard() const;
  bool is_loopback() const;
  bool same_host(const Address& other) const;

  std::string host_text() const;
  std::string text() const;
  // For log(), which then formats it only if the level is on, and survives a lack of memory.
  friend std::ostream& operator<<(std::ostream& out, const Address& address) { return out << address.text(); }

 private:
  sockaddr_in6 storage_{};  // the family and the port lie at the same offsets in sockaddr_in
};

struct Interface {
  std::string name;
  Address address;
  bool has_carrier = true;
  bool is_bridge = false;  // as a rule for containers, with an address that every host has
  bool is_lasting = true;  // false for a temporary or deprecated IPv6 address
  unsigned prefix_length = 128;
};

// The interfaces that are up, once for each of their usable addresses.
std::vector<Interface> interface_addresses();
// Those with a carrier, each once, with the address that of_device() gives. Bridges come last.
std::vector<Interface> interfaces();
// For Address::of_device(): the interface of the default route, else the first that works, else loopback.
std::string default_interface();

// Whether one subnet of this host holds both.
bool are_on_own_subnet(const Address& one, const Address& other);

}  // namespace redat::ia
