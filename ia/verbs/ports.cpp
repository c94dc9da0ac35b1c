#include "ia/verbs/ports.h"

#include <net/if.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "ia/os/error.h"
#include "ia/os/proc.h"

namespace redat::ia::verbs {
namespace {

constexpr const char* kDevices = "/sys/class/infiniband/";
constexpr const char* kInterfaces = "/sys/class/net/";

struct Port {
  unsigned number = 0;
  bool active = false;
  std::vector<std::string> interfaces;
  unsigned long gigabits = 0;

  bool carries(const Interface& interface) const {
    return std::find(interfaces.begin(), interfaces.end(), interface.name) != interfaces.end();
  }
};

std::vector<std::string> entries_of(const std::string& folder) {
  auto names = names_in(folder);
  if (!names && (errno == EMFILE || errno == ENFILE)) fail_errno(errno, "list the RDMA devices");
  return std::move(names).value_or(std::vector<std::string>());
}

// Empty if the file cannot be read.
std::string line_of(const std::string& path) {
  const std::string content = read_file(path).value_or("");
  return content.substr(0, content.find('\n'));
}

// An IPoIB interface's hardware address ends with its port's GUID, as the port's first GID does.
std::vector<std::string> ipoib_interfaces(const std::string& port) {
  const auto guid_of = [](std::string text) {
    constexpr std::size_t kDigits = 16;
    std::erase(text, ':');
    return text.size() < 2 * kDigits ? std::string() : text.substr(text.size() - kDigits);
  };
  const std::string guid = guid_of(line_of(port + "/gids/0"));
  std::vector<std::string> names = entries_of(kInterfaces);
  std::erase_if(names, [&](const std::string& name) {
    return guid.empty() || guid_of(line_of(kInterfaces + name + "/address")) != guid;
  });
  return names;
}

// The GID table names them, VLANs and bonds included. It has up to 1024 entries and fills from the front.
std::vector<std::string> ethernet_interfaces(const std::string& port) {
  constexpr int kLongestGap = 16;
  std::vector<std::string> names;
  for (int index = 0, gap = 0; gap < kLongestGap; ++index) {
    std::string name = line_of(port + "/gid_attrs/ndevs/" + std::to_string(index));
    gap = name.empty() ? gap + 1 : 0;
    if (!name.empty()) names.push_back(std::move(name));
  }
  // Older kernels name no interface for an iWARP port.
  return names.empty() ? entries_of(port + "/../../device/net") : names;
}

std::vector<Port> ports_of(const std::string& device) {
  std::vector<Port> ports;
  const std::string folder = kDevices + device + "/ports/";
  for (const std::string& number : entries_of(folder)) {
    const std::string port = folder + number;
    const bool infiniband = line_of(port + "/link_layer") == "InfiniBand";
    ports.push_back({static_cast<unsigned>(std::strtoul(number.c_str(), nullptr, 10)),
                     line_of(port + "/state").ends_with("ACTIVE"),
                     infiniband ? ipoib_interfaces(port) : ethernet_interfaces(port),
                     std::strtoul(line_of(port + "/rate").c_str(), nullptr, 10)});
  }
  return ports;
}

[[noreturn]] void fail_address(const std::string& reason) {
  fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED, reason);
}

Address address_of_port(const std::string& device, unsigned number) {
  const std::vector<Interface> candidates = interfaces();
  std::string reason = "the RDMA device " + device + " has no port " + std::to_string(number);
  for (const Port& port : ports_of(device)) {
    if (number != 0 && port.number != number) continue;
    for (const Interface& interface : candidates) {
      if (port.active && port.carries(interface)) return interface.address;
    }
    reason = "port " + std::to_string(port.number) + " of " + device +
             (port.active ? " has no address: rdma_cm needs an IP address on the port's interface"
                          : " is not active: its link is down");
  }
  fail_address(reason);
}

bool is_up(const std::string& interface) {
  return (std::strtoul(line_of(kInterfaces + interface + "/flags").c_str(), nullptr, 0) & IFF_UP) != 0;
}

bool is_link_local(const Address& address) {
  return address.family() == AF_INET6 &&
         IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_addr);
}

}  // namespace

std::vector<BuiltIn> list_built_ins() {
  std::vector<Port> ports;
  for (const std::string& device : entries_of(kDevices)) {
    for (Port& port : ports_of(device)) ports.push_back(std::move(port));
  }
  std::vector<BuiltIn> result;
  if (ports.empty()) return result;
  for (const Interface& interface : interfaces()) {
    if (std::any_of(ports.begin(), ports.end(), [&](const Port& port) { return port.carries(interface); })) {
      result.push_back({"redat-verbs-" + interface.name, interface.name});
    }
  }
  return result;
}

Address address_of(const std::string& device, unsigned port) {
  const std::vector<std::string> devices = entries_of(kDevices);
  if (devices.empty()) fail_address("cannot use \"" + device + "\": this host has no RDMA device");
  if (std::find(devices.begin(), devices.end(), device) != devices.end())
    return address_of_port(device, port);
  if (device.empty()) fail_address("no device is named; the first RDMA device here is " + devices.front());
  if (const auto address = Address::of_device(device)) return *address;
  if (if_nametoindex(device.c_str()) == 0) {
    fail_address("there is no RDMA device, interface or host named \"" + device + "\"");
  }
  fail_address(
      "the interface " + device +
      (is_up(device) ? " has no address: rdma_cm needs an IP address" : " is not up: its link is down"));
}

DevicePort port_named(const std::string& device, unsigned port) {
  const std::vector<std::string> devices = entries_of(kDevices);
  if (std::ranges::find(devices, device) != devices.end()) {
    std::vector<Port> ports = ports_of(device);
    std::erase_if(ports, [&](const Port& one) { return port != 0 && one.number != port; });
    if (ports.empty()) fail_address("the RDMA device " + device + " has no port " + std::to_string(port));
    return {device, static_cast<std::uint8_t>(std::ranges::max(ports, {}, &Port::active).number)};
  }
  Interface named{device, {}};
  if (devices.empty() || if_nametoindex(device.c_str()) == 0) {
    const Address address = address_of(device, port);
    for (const Interface& interface : interface_addresses()) {
      if (interface.address.same_host(address)) named = interface;
    }
  }
  for (const std::string& candidate : devices) {
    for (const Port& one : ports_of(candidate)) {
      if (one.carries(named)) return {candidate, static_cast<std::uint8_t>(one.number)};
    }
  }
  fail_address("no RDMA device of this host has the interface or address " + device);
}

RankedPorts rank_ports(const std::string& wanted, const std::string& interface) {
  RankedPorts result;
  std::vector<std::tuple<bool, long, std::string, unsigned>> found;
  for (const std::string& device : entries_of(kDevices)) {
    for (const Port& port : ports_of(device)) {
      if (!wanted.empty() && wanted != device && wanted != device + ':' + std::to_string(port.number))
        continue;
      result.any_inactive |= !port.active;
      if (port.active)
        found.emplace_back(!port.carries({interface, {}}), -static_cast<long>(port.gigabits), device,
                           port.number);
    }
  }
  std::ranges::sort(found);
  for (const auto& [elsewhere, slowness, device, number] : found)
    result.active.push_back({device, static_cast<std::uint8_t>(number)});
  return result;
}

bool is_roce_v2(const std::string& device, unsigned port, int gid_index) {
  return line_of(kDevices + device + "/ports/" + std::to_string(port) + "/gid_attrs/types/" +
                 std::to_string(gid_index)) == "RoCE v2";
}

Address source_for(const Address& own, const Address& remote) {
  const auto suits = [&](const Address& source) {
    return source.family() == remote.family() && is_link_local(source) == is_link_local(remote);
  };
  if (suits(own)) return own;
  const std::vector<Interface> all = interface_addresses();
  std::string name;
  for (const Interface& interface : all) {
    if (interface.address.same_host(own)) name = interface.name;
  }
  for (const Interface& interface : all) {
    if (interface.name == name && suits(interface.address)) return interface.address;
  }
  fail_address("the interface of " + own.host_text() + " has no address of the kind of " +
               remote.host_text());
}

}  // namespace redat::ia::verbs
