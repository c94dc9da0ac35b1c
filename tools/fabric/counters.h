// A port's error counters, from Performance Management. Reading them never resets them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/fabric/channel.h"

namespace redat::fabric {

struct Counter {
  std::string name;  // The kernel's name for it, in lower case.
  uint32_t value = 0;
  bool saturated = false;   // It stops at its highest value, so the true count may be greater.
  bool link_fault = false;  // What it counts is the fault of a cable or a port.
};
using Counters = std::vector<Counter>;

// Asks the agent at `lid` about one of its ports. Throws Error.
Counters query_counters(Channel& channel, Lid lid, unsigned port, uint8_t sl, uint16_t pkey);

// The same counters through sysfs, which also serves a port with no LID and a user with no privilege.
std::optional<Counters> kernel_counters(const LocalPort& port);

// The link faults that are not zero, as "symbol_error 7, port_rcv_errors 2"; empty for a clean link.
std::string link_faults(const Counters& counters);

}  // namespace redat::fabric
