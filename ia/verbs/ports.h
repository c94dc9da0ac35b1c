// Which network interfaces belong to RDMA devices. Read from sysfs, so that listing opens no device.
#pragma once

#include <string>
#include <vector>

#include "ia/net/address.h"
#include "ia/transport.h"

namespace redat::ia::verbs {

std::vector<BuiltIn> list_built_ins();

// The address that a dat.conf device and port stand for. Throws, naming the cause, if there is none.
Address address_of(const std::string& device, unsigned port);

struct DevicePort {
  std::string device;
  std::uint8_t number;
};
// The same, as a port. It needs no address, unless `device` is one.
DevicePort port_named(const std::string& device, unsigned port);

struct RankedPorts {
  std::vector<DevicePort> active;  // the best first: that of the interface, and then by rate
  bool any_inactive = false;
};
// `wanted` is a device or DEVICE:PORT, or is empty for all.
RankedPorts rank_ports(const std::string& wanted, const std::string& interface);

// The address to connect from: `own`, or one of the remote's family on the same interface. Throws if there is
// none.
Address source_for(const Address& own, const Address& remote);

bool is_roce_v2(const std::string& device, unsigned port, int gid_index);

}  // namespace redat::ia::verbs
