// What `datctl doctor` and `datctl selftest` try out, and ask the system.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "conf/dat_conf.h"

namespace redat::datctl {

struct Opening {
  bool opened = false;
  std::string detail;  // its address in words, or why it did not open
  std::string address;
};

struct OpenRequest {
  std::string name;
  conf::Version version{};
  bool thread_safe = true;
  bool forced = false;                     // REDAT_ADAPTER stays in force
  const conf::Entry* only_line = nullptr;  // stands for the whole of dat.conf
};

// Opens and closes an adapter in a child process, since another vendor's provider may crash or hang.
Opening try_opening(const OpenRequest& request, std::chrono::duration<double> timeout);

// The adapters that a DAT 1.2 program is told of, with commas between them.
std::string listing_for_1_2(std::chrono::duration<double> timeout);

struct Interface {
  std::string name;
  bool up = false;
  bool has_carrier = false;
  bool has_address = false;
};

// The network interface with this name or this numeric address.
std::optional<Interface> find_interface(const std::string& device);

// A numeric address, or a host name that resolves.
bool is_address_or_host(const std::string& device);

// The names of the host's RDMA devices.
std::vector<std::string> rdma_devices();
// Such as "4: ACTIVE"; empty if the device has no such port.
std::string rdma_port_state(const std::string& device, int port);

}  // namespace redat::datctl
