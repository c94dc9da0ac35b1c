// This host's RDMA ports, as the kernel describes them. Reading them sends nothing and needs no privilege.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/fabric/address.h"

namespace redat::fabric {

enum class LinkLayer { infiniband, roce, iwarp, other };
enum class PortState : unsigned { down = 1, initializing = 2, armed = 3, active = 4, active_deferred = 5 };
enum class PhysicalState : unsigned {
  sleeping = 1,
  polling = 2,
  disabled = 3,
  training = 4,
  link_up = 5,
  recovering = 6,
  testing = 7,
};

struct LocalPort {
  std::string device;
  int number = 0;
  std::string directory;  // In sysfs.
  LinkLayer link_layer = LinkLayer::other;

  // The rest is filled in for InfiniBand only, and only if `readable`.
  bool readable = false;
  PortState state{};
  PhysicalState physical_state{};
  std::string rate;  // With the width, which shows a degraded link: "100 Gb/sec (4X EDR)".
  Lid lid = 0;
  unsigned lmc = 0;
  Gid gid{};
  Lid sm_lid = 0;
  uint8_t sm_sl = 0;
  std::vector<uint16_t> pkey_table;  // By index, empty slots included.

  std::string name() const { return device + ":" + std::to_string(number); }
  bool active() const { return state == PortState::active || state == PortState::active_deferred; }

  // The slot that holds the key's partition; a full membership comes before a limited one.
  std::optional<uint16_t> pkey_index(uint16_t pkey) const;
  std::vector<uint16_t> pkeys() const;
};

// Sorted by device and number. `sysfs` is the folder of the RDMA device class.
std::vector<LocalPort> local_ports(const std::string& sysfs);

// A sysfs file's first line, or nothing if it cannot be read.
std::optional<std::string> read_attribute(const std::string& path);

const char* to_text(LinkLayer layer);
const char* to_text(PortState state);
const char* to_text(PhysicalState state);

}  // namespace redat::fabric
