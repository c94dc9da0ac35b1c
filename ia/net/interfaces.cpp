// This host's interfaces and their addresses. getifaddrs would call the process's malloc, and needs netlink,
// which sandboxes often forbid.
#include <arpa/inet.h>
#include <linux/ethtool.h>
#include <linux/if_addr.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <memory>
#include <sstream>
#include <tuple>
#include <utility>

#include "ia/net/address.h"
#include "ia/os/fd.h"
#include "ia/os/kernel.h"
#include "ia/os/proc.h"

namespace redat::ia {
namespace {

int preference(const Address& address) {
  if (address.family() == AF_INET) return 2;
  return reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_scope_id == 0 ? 1 : 0;
}

// Of several addresses, the one that other hosts are most likely to reach has the highest rank.
auto rank_of(const Interface& one) {
  return std::tuple(!one.address.is_loopback(), one.has_carrier, !one.is_bridge, preference(one.address),
                    one.is_lasting);
}

std::optional<Address> best_of(const auto& wanted) {
  std::vector<Interface> all = interface_addresses();
  std::erase_if(all, [&](const Interface& one) { return !wanted(one); });
  return all.empty() ? std::nullopt : std::optional(std::ranges::max(all, {}, rank_of).address);
}

// Fails if errno shows a lack of descriptors or memory. Other errors mean that a sandbox hides the
// interfaces, which then count as absent.
void fail_if_short_of_resources() {
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
    fail_errno(errno, "list the network interfaces");
}

void add_ipv4(const Fd& socket, std::vector<Interface>& found) {
  std::vector<ifreq> entries;
  ifconf list{};
  do {
    entries.resize(2 * entries.size() + 32);
    list = {static_cast<int>(entries.size() * sizeof(ifreq)), {.ifcu_req = entries.data()}};
    if (ioctl(socket.get(), SIOCGIFCONF, &list) != 0) return;
  } while (std::cmp_equal(list.ifc_len, entries.size() * sizeof(ifreq)));
  entries.resize(static_cast<std::size_t>(list.ifc_len) / sizeof(ifreq));
  for (ifreq& entry : entries) {
    const auto address = Address::from(&entry.ifr_addr);
    if (!address) continue;
    found.push_back({entry.ifr_name, *address});
    const bool has_mask = ioctl(socket.get(), SIOCGIFNETMASK, &entry) == 0;
    const std::uint32_t mask = has_mask ? std::bit_cast<sockaddr_in>(entry.ifr_netmask).sin_addr.s_addr : ~0U;
    found.back().prefix_length = static_cast<unsigned>(std::popcount(mask));
  }
}

// A line holds the address, the interface's index, the prefix length, the scope, flags and the name.
void add_ipv6(std::vector<Interface>& found) {
  const auto table = read_file(thread_proc_path("net/if_inet6"));
  if (!table) return fail_if_short_of_resources();
  std::istringstream lines(*table);
  std::vector<Interface> listed;
  std::string digits, unused, name;
  for (std::uint32_t index = 0, prefix_length = 0, flags = 0;
       lines >> digits >> std::hex >> index >> prefix_length >> unused >> flags >> name;) {
    // Nothing can bind to an address until its check for duplicates has passed.
    if ((flags & IFA_F_DADFAILED) != 0 || (flags & (IFA_F_TENTATIVE | IFA_F_OPTIMISTIC)) == IFA_F_TENTATIVE)
      continue;
    sockaddr_in6 address{};
    address.sin6_family = AF_INET6;
    for (std::size_t byte = 0; byte < sizeof address.sin6_addr; ++byte)
      address.sin6_addr.s6_addr[byte] =
          static_cast<std::uint8_t>(std::stoi(digits.substr(2 * byte, 2), {}, 16));
    if (IN6_IS_ADDR_LINKLOCAL(&address.sin6_addr)) address.sin6_scope_id = index;
    listed.push_back({name, Address::from(reinterpret_cast<const sockaddr*>(&address)).value_or(Address())});
    listed.back().prefix_length = prefix_length;
    listed.back().is_lasting = (flags & (IFA_F_TEMPORARY | IFA_F_DEPRECATED)) == 0;
  }
  // The kernel's order is that of a hash, which differs from boot to boot.
  std::sort(listed.begin(), listed.end(), [](const Interface& left, const Interface& right) {
    return std::pair(left.name, left.address.host()) < std::pair(right.name, right.address.host());
  });
  found.insert(found.end(), listed.begin(), listed.end());
}

std::optional<Address> numeric(const std::string& text) {
  Address::HostBytes host{};
  for (const int family : {AF_INET, AF_INET6}) {
    if (inet_pton(family, text.c_str(), host.data()) == 1) return Address().with_host(family, host);
  }
  return {};
}

bool same_prefix(const Address& one, const Address& other, unsigned length) {
  const Address::HostBytes left = one.host(), right = other.host();
  for (unsigned bit = 0; bit < length; ++bit) {
    if (((left[bit / 8] ^ right[bit / 8]) & std::byte{0x80} >> bit % 8) != std::byte{}) return false;
  }
  return one.family() == other.family();
}

Address in_subnet(const Address& subnet, const std::string& text) {
  unsigned length = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(&text[text.find('/') + 1], end, length);
  if (error != std::errc() || rest != end || length > (subnet.family() == AF_INET ? 32U : 128U))
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED, "the subnet " + text + " has no valid length");
  const auto best = best_of([&](const Interface& one) { return same_prefix(one.address, subnet, length); });
  if (!best)
    fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED, "this host has no address in " + text);
  return *best;
}

// The name under which an interface is listed; the kernel also knows it by its alternative names. Empty if
// there is no such interface. An address's label, such as eth0:1, stays as it is.
std::string listed_name(const std::string& name) {
  std::array<char, IF_NAMESIZE> primary{};
  if (if_indextoname(if_nametoindex(name.c_str()), primary.data()) == nullptr) return {};
  return name.find(':') != name.npos ? name : primary.data();
}

// False unless the interface is up.
bool read_state(const Fd& socket, Interface& interface) {
  ifreq request{};
  interface.name.copy(request.ifr_name, sizeof request.ifr_name - 1);
  if (ioctl(socket.get(), SIOCGIFFLAGS, &request) != 0 || (request.ifr_flags & IFF_UP) == 0) return false;
  interface.has_carrier = (request.ifr_flags & IFF_RUNNING) != 0;
  ethtool_drvinfo driver{};
  driver.cmd = ETHTOOL_GDRVINFO;
  request.ifr_data = reinterpret_cast<char*>(&driver);
  interface.is_bridge =
      ioctl(socket.get(), SIOCETHTOOL, &request) == 0 && std::string_view(driver.driver) == "bridge";
  return true;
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

std::optional<Address> resolved(const std::string& name) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::vector<Address> named;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = Address::from(entry->ai_addr)) named.push_back(*address);
  }
  // A name may also stand for addresses that the host does not have, such as that of its NAT.
  const auto own = best_of([&](const Interface& one) {
    return std::ranges::any_of(named, [&](const Address& address) { return address.same_host(one.address); });
  });
  return own || named.empty() ? own : std::ranges::max(named, {}, preference);
}

}  // namespace

std::optional<Address> Address::of_device(const std::string& device) {
  const std::size_t slash = device.find('/');
  if (const auto address = numeric(device.substr(0, slash)))
    return slash == device.npos ? *address : in_subnet(*address, device);
  if (const std::string name = listed_name(device); !name.empty())
    return best_of([&](const Interface& one) { return one.name == name; });
  return worth_resolving(device) ? resolved(device) : std::nullopt;
}

std::vector<Interface> interface_addresses() {
  // Any socket answers these requests.
  Fd any = Fd::attempt(socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (!any) any = Fd::attempt(socket, AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (!any) fail_if_short_of_resources();
  std::vector<Interface> found;
  add_ipv4(any, found);
  add_ipv6(found);
  std::vector<Interface> up;
  for (Interface& interface : found) {
    if (read_state(any, interface)) up.push_back(std::move(interface));
  }
  return up;
}

bool are_on_own_subnet(const Address& one, const Address& other) {
  return std::ranges::any_of(interface_addresses(), [&](const Interface& own) {
    return same_prefix(own.address, one, own.prefix_length) &&
           same_prefix(own.address, other, own.prefix_length);
  });
}

std::vector<Interface> interfaces() {
  std::vector<Interface> result;
  for (Interface& interface : interface_addresses()) {
    if (!interface.has_carrier) continue;
    const auto known = std::find_if(result.begin(), result.end(),
                                    [&](const Interface& other) { return other.name == interface.name; });
    if (known == result.end()) {
      result.push_back(std::move(interface));
    } else if (rank_of(interface) > rank_of(*known)) {
      *known = std::move(interface);
    }
  }
  std::ranges::stable_sort(result, {}, &Interface::is_bridge);
  return result;
}

std::string default_interface() {
  std::vector<Interface> working = interfaces();
  std::erase_if(working, [](const Interface& one) {
    return one.address.is_loopback() || preference(one.address) == 0;
  });
  // A line holds the interface, the destination, five more fields and the mask. The best route comes first.
  std::istringstream routes(read_file(thread_proc_path("net/route")).value_or(""));
  for (std::string line; std::getline(routes, line);) {
    std::array<std::string, 8> fields;
    std::istringstream words(line);
    for (std::string& field : fields) words >> field;
    if (fields.back() == "00000000" && std::ranges::count(working, fields.front(), &Interface::name) != 0)
      return fields.front();
  }
  return working.empty() ? "127.0.0.1" : std::ranges::max(working, {}, rank_of).name;
}

}  // namespace redat::ia
