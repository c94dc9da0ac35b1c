// The three questions that an operator can put to a subnet. Any thread may call them, and several at once.
// Trouble in the subnet comes back as a diagnosis; only a bad argument throws (std::invalid_argument).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/fabric/counters.h"
#include "tools/fabric/diagnosis.h"
#include "tools/fabric/sa.h"

namespace redat::fabric {

struct Options {
  std::string port;  // "DEVICE" or "DEVICE:NUMBER"; empty for any.
  Patience patience;
  std::string sysfs = "/sys/class/infiniband";
};

struct PortReport {
  LocalPort port;
  Diagnosis diagnosis;
  std::optional<Node> manager;
  Counters counters;  // Empty if they could not be read; a warning then says why.
  std::vector<std::string> warnings;
};

struct PortsReport {
  Diagnosis diagnosis;  // Ok if any port reaches its subnet manager: spare ports are often unplugged.
  std::vector<PortReport> ports;
};

struct PathReport {
  Diagnosis diagnosis;
  std::string port;  // The local port that asked.
  std::optional<Path> path;
  std::optional<Node> destination;
  std::vector<std::string> warnings;
};

struct NodesReport {
  Diagnosis diagnosis;
  std::string port;
  std::vector<Node> nodes;  // All that the SA sent, or none.
};

PortsReport query_ports(const Options& options);
PathReport query_path(const Options& options, const Destination& destination, std::optional<uint16_t> pkey);
NodesReport query_nodes(const Options& options);

}  // namespace redat::fabric
