#include "tools/datrun/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>

#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <cstring>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <vector>

#include "tools/common/process.h"
#include "tools/common/resolved.h"
#include "tools/common/unique_fd.h"

namespace redat::datrun {
namespace {

using tools::check_errno;
using Ipv4 = in_addr_t;  // in network order

Ipv4 address_of(const sockaddr* address) {
  sockaddr_in v4{};
  std::memcpy(&v4, address, sizeof v4);
  return v4.sin_addr.s_addr;
}

bool is_loopback(Ipv4 address) { return ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET; }

std::optional<Ipv4> look_up(const std::string& name, int flags = 0) {
  const tools::Resolved found(name, "0", AF_INET, flags);
  return found ? std::optional(address_of(found.front().ai_addr)) : std::nullopt;
}

Ipv4 must_look_up(const std::string& name) {
  const tools::Resolved found(name, "0", AF_INET);
  if (!found) throw std::runtime_error("cannot resolve host '" + name + "': " + found.problem());
  return address_of(found.front().ai_addr);
}

std::set<Ipv4> interfaces() {
  ifaddrs* list = nullptr;
  check_errno(getifaddrs(&list), "cannot list network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  std::set<Ipv4> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    found.insert(address_of(entry->ifa_addr));
  }
  return found;
}

// Connecting a datagram socket picks the route, and sends nothing.
Ipv4 source_towards(const std::string& name) {
  const tools::UniqueFd probe(check_errno(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  sockaddr_in address{AF_INET, htons(1), {must_look_up(name)}, {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  check_errno(connect(probe.get(), generic, length), ("no route to host '" + name + "'").c_str());
  check_errno(getsockname(probe.get(), generic, &length), "getsockname");
  return address.sin_addr.s_addr;
}

std::string without_domain(const std::string& name) { return name.substr(0, name.find('.')); }

struct ThisHost {
  // `flags` says whether the name service may be asked.
  bool is(const std::string& other, int flags) const {
    // Debian has a host's own names resolve to 127.0.1.1, which no interface lists.
    if (const std::optional<Ipv4> address = look_up(other, flags))
      return addresses.contains(*address) || (flags != AI_NUMERICHOST && is_loopback(*address));
    return boost::iequals(other, without_domain(name)) || boost::iequals(without_domain(other), name) ||
           boost::iequals(other, name);
  }

  std::string name = tools::host_name();
  std::set<Ipv4> addresses = interfaces();
};

std::string text_of(Ipv4 address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &address, text.data(), text.size());
}

}  // namespace

std::string resolve(const std::string& name) { return text_of(must_look_up(name)); }

bool is_this_host(const std::string& name) {
  const ThisHost self;
  return self.is(name, AI_NUMERICHOST) || self.is(name, 0);
}

size_t find_own_index(const Layout& layout) {
  const ThisHost self;
  // The name service is asked last: every host asking it about every other would be a storm.
  for (const int flags : {AI_NUMERICHOST, 0}) {
    std::vector<size_t> matches;
    for (size_t index = 0; index < layout.hosts().size(); ++index) {
      if (self.is(layout.hosts()[index].name, flags)) matches.push_back(index);
    }
    if (matches.size() == 1) return matches.front();
    if (!matches.empty()) throw std::invalid_argument("this host is listed more than once: give --index");
  }
  throw std::invalid_argument("this host (" + self.name +
                              ") is not among the hosts: list it, or give --index");
}

std::string own_address(const Layout& layout, size_t self) {
  const std::set<Ipv4> own_addresses = interfaces();
  std::optional<Ipv4> address = look_up(layout.hosts()[self].name);
  // Many hosts resolve their own name to a loopback address, which their neighbours do not.
  if (!address || is_loopback(*address) || !own_addresses.contains(*address)) {
    address = source_towards(layout.hosts().at(layout.parent(self).value_or(1)).name);
  }
  return text_of(*address);
}

}  // namespace redat::datrun
