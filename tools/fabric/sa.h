// Subnet Administration's records. Every query throws Error rather than return part of an answer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/fabric/channel.h"

namespace redat::fabric {

enum class NodeType : unsigned { adapter = 1, network_switch = 2, router = 3 };
const char* to_text(NodeType type);

// One for each port that has a LID.
struct Node {
  Lid lid = 0;
  NodeType type{};
  unsigned port = 0;
  unsigned port_count = 0;
  uint64_t node_guid = 0;
  uint64_t port_guid = 0;
  uint64_t system_guid = 0;
  uint32_t vendor_id = 0;
  uint32_t device_id = 0;
  std::string description;  // Any bytes that the node's owner chose: escape them to print.
};

struct Path {
  Lid source_lid = 0;
  Lid destination_lid = 0;
  Gid source_gid{};
  Gid destination_gid{};
  uint8_t sl = 0;
  uint16_t pkey = 0;
  unsigned mtu_bytes = 0;
  unsigned rate_code = 0;
  double rate_gbps = 0;  // Zero for a code that is newer than this program.
  uint64_t packet_lifetime_ns = 0;
  unsigned hop_limit = 0;
  unsigned traffic_class = 0;
};

// Sorted by LID. The SA leaves out the ports that share no partition with ours.
std::vector<Node> node_table(Channel& channel);
std::optional<Node> find_node(Channel& channel, const Destination& destination);

// One reversible path from the channel's port, which is what rdma_cm asks for.
std::optional<Path> find_path(Channel& channel, const Destination& destination, std::optional<uint16_t> pkey);

}  // namespace redat::fabric
