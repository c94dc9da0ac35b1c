#include "tools/fabric/local_port.h"

#include <dirent.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <tuple>

#include "tools/common/unique_fd.h"

// Files are read with opendir and open, as libibumad reads them: those are the calls that the fabric
// simulator redirects, which std::filesystem and streams would go round.

namespace redat::fabric {
namespace {

std::vector<std::string> entries(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return names;
  while (const dirent* entry = readdir(directory.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  return names;
}

// libibumad leaves iWARP devices out and takes an unknown link layer for InfiniBand, so we sort ports first.
LinkLayer link_layer_of(const std::string& device_directory, const std::string& port_directory) {
  if (read_attribute(device_directory + "/node_type").value_or("").ends_with("RNIC")) return LinkLayer::iwarp;
  const std::string layer = read_attribute(port_directory + "/link_layer").value_or("InfiniBand");
  if (layer == "InfiniBand") return LinkLayer::infiniband;
  return layer == "Ethernet" ? LinkLayer::roce : LinkLayer::other;
}

void read_infiniband(LocalPort& port) {
  umad_port_t raw{};
  if (umad_get_port(port.device.c_str(), port.number, &raw) < 0) return;
  const std::unique_ptr<umad_port_t, int (*)(umad_port_t*)> release(&raw, umad_release_port);
  port.readable = true;
  port.state = static_cast<PortState>(raw.state);
  port.physical_state = static_cast<PhysicalState>(raw.phys_state);
  port.rate = read_attribute(port.directory + "/rate").value_or("");
  port.lid = static_cast<Lid>(raw.base_lid);
  port.lmc = raw.lmc;
  std::memcpy(port.gid.data(), &raw.gid_prefix, sizeof raw.gid_prefix);
  std::memcpy(port.gid.data() + sizeof raw.gid_prefix, &raw.port_guid, sizeof raw.port_guid);
  port.sm_lid = static_cast<Lid>(raw.sm_lid);
  port.sm_sl = static_cast<uint8_t>(raw.sm_sl);
  port.pkey_table.assign(raw.pkeys, raw.pkeys + raw.pkeys_size);
}

}  // namespace

std::optional<std::string> read_attribute(const std::string& path) {
  std::array<char, 128> bytes{};
  const tools::UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  const ssize_t length = read(file.get(), bytes.data(), bytes.size());
  if (length < 0) return std::nullopt;
  return std::string(bytes.data(), std::find(bytes.data(), bytes.data() + length, '\n'));
}

std::optional<uint16_t> LocalPort::pkey_index(uint16_t pkey) const {
  for (const int wanted : {pkey | kFullMember, +partition_of(pkey)}) {
    const auto slot = std::find(pkey_table.begin(), pkey_table.end(), wanted);
    if (slot != pkey_table.end()) return static_cast<uint16_t>(slot - pkey_table.begin());
  }
  return std::nullopt;
}

std::vector<uint16_t> LocalPort::pkeys() const {
  std::vector<uint16_t> used = pkey_table;
  std::erase_if(used, [](uint16_t pkey) { return partition_of(pkey) == 0; });
  return used;
}

std::vector<LocalPort> local_ports(const std::string& sysfs) {
  std::vector<LocalPort> ports;
  for (const std::string& device : entries(sysfs)) {
    const std::string device_directory = std::string(sysfs).append("/").append(device);
    for (const std::string& number : entries(device_directory + "/ports")) {
      LocalPort& port = ports.emplace_back();
      port.device = device;
      port.number = static_cast<int>(std::strtol(number.c_str(), nullptr, 10));
      port.directory = std::string(device_directory).append("/ports/").append(number);
      port.link_layer = link_layer_of(device_directory, port.directory);
      if (port.link_layer == LinkLayer::infiniband) read_infiniband(port);
    }
  }
  std::sort(ports.begin(), ports.end(), [](const LocalPort& a, const LocalPort& b) {
    return std::tie(a.device, a.number) < std::tie(b.device, b.number);
  });
  return ports;
}

const char* to_text(LinkLayer layer) {
  switch (layer) {
    case LinkLayer::infiniband:
      return "InfiniBand";
    case LinkLayer::roce:
      return "RoCE";
    case LinkLayer::iwarp:
      return "iWARP";
    case LinkLayer::other:
      break;
  }
  return "not InfiniBand";
}

const char* to_text(PortState state) {
  switch (state) {
    case PortState::down:
      return "down";
    case PortState::initializing:
      return "initializing";
    case PortState::armed:
      return "armed";
    case PortState::active:
      return "active";
    case PortState::active_deferred:
      return "active (deferred)";
  }
  return "unknown";
}

const char* to_text(PhysicalState state) {
  switch (state) {
    case PhysicalState::sleeping:
      return "sleeping";
    case PhysicalState::polling:
      return "polling";
    case PhysicalState::disabled:
      return "disabled";
    case PhysicalState::training:
      return "training";
    case PhysicalState::link_up:
      return "link up";
    case PhysicalState::recovering:
      return "recovering from errors";
    case PhysicalState::testing:
      return "testing";
  }
  return "unknown";
}

}  // namespace redat::fabric
