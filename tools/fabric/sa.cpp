#include "tools/fabric/sa.h"

#include <infiniband/mad.h>
#include <infiniband/sa.h>
#include <infiniband/umad_sa.h>

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "tools/fabric/error.h"

namespace redat::fabric {
namespace {

// Bits of a component mask: the place of each field in its record.
constexpr uint64_t kNodeLid = 1 << 0;
constexpr uint64_t kNodePortGuid = 1 << 8;
constexpr uint64_t kPathDestinationGid = 1 << 2;
constexpr uint64_t kPathSourceGid = 1 << 3;
constexpr uint64_t kPathDestinationLid = 1 << 4;
constexpr uint64_t kPathSourceLid = 1 << 5;
constexpr uint64_t kPathReversible = 1 << 11;
constexpr uint64_t kPathCount = 1 << 12;
constexpr uint64_t kPathPkey = 1 << 13;

constexpr uint8_t kOneReversiblePath = 0x81;
constexpr uint64_t kLifetimeUnitNs = 4096;
constexpr unsigned kLongestLifetime = 51;  // The last exponent whose nanoseconds fit in 64 bits: 292 years.

// By rate code, as links are sold. ibv_rate_to_mbps would give the signalling rate: 103.125 for 100.
constexpr std::array<double, 25> kRatesGbps{0,   0,   2.5, 10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
                                            112, 168, 25,  100, 200, 300, 28, 50, 400, 600, 800, 1200};

[[noreturn]] void reject(const Reply& reply, const std::string& how) {
  throw Error(Fault::bad_reply, "the reply from " + reply.source + " is " + how);
}

Request sa_request(const Channel& channel, Method method, uint16_t attribute) {
  Request request;
  request.method = method;
  request.attribute = attribute;
  request.lid = channel.port().sm_lid;
  request.sl = channel.port().sm_sl;
  return request;
}

bool no_such_record(const Reply& reply) {
  return reply.status == UMAD_SA_STATUS_NO_RECORDS << 8 || reply.status == UMAD_SA_STATUS_INVALID_GID << 8;
}

// The first segment may announce the whole payload, in which every segment repeats the SA's own header.
void check_announced_length(Reply& reply, size_t received) {
  uint8_t* mad = reply.mad.data();
  const uint32_t flags = mad_get_field(mad, 0, IB_SA_RMPP_FLAGS_F);
  if (!(flags & IB_RMPP_FLAG_ACTIVE)) reject(reply, "inconsistent: a table outside RMPP has no known length");
  if (mad_get_field(mad, 0, IB_SA_RMPP_SEGNUM_F) > 1)
    reject(reply, "truncated: its first segment is missing");
  const int64_t payload = mad_get_field(mad, 0, IB_SA_RMPP_LEN_F);
  if (!(flags & IB_RMPP_FLAG_FIRST) || payload == 0) return;
  const int64_t segments = (payload + UMAD_LEN_RMPP_DATA - 1) / UMAD_LEN_RMPP_DATA;
  const int64_t announced = payload - segments * SA_HEADER_SZ;
  const auto seen = static_cast<int64_t>(received);
  if (seen == announced) return;
  reject(reply, std::string(seen < announced ? "truncated: " : "inconsistent: ") + std::to_string(seen) +
                    " bytes of records arrived, and " + std::to_string(announced) + " were announced");
}

// The SA sets the stride, which may be longer than the record that we know.
std::vector<uint8_t*> split_table(Reply& reply, size_t record_size) {
  const std::span<uint8_t> data = reply.data(0);
  check_announced_length(reply, data.size());
  if (data.empty()) return {};
  const size_t stride = size_t{8} * mad_get_field(reply.mad.data(), 0, IB_SA_ATTROFFS_F);
  if (stride < record_size) {
    reject(reply, "inconsistent: records of " + std::to_string(record_size) + " bytes cannot lie " +
                      std::to_string(stride) + " bytes apart");
  }
  if (data.size() % stride != 0) {
    reject(reply, "truncated: it ends " + std::to_string(data.size() % stride) + " bytes into record " +
                      std::to_string(data.size() / stride + 1));
  }
  std::vector<uint8_t*> records;
  for (size_t at = 0; at < data.size(); at += stride) records.push_back(&data[at]);
  return records;
}

Node decode_node(const Reply& reply, uint8_t* record) {
  Node node;
  node.lid = static_cast<Lid>(mad_get_field(record, 0, IB_SA_NR_LID_F));
  node.type = static_cast<NodeType>(mad_get_field(record, 0, IB_SA_NR_TYPE_F));
  node.port = mad_get_field(record, 0, IB_SA_NR_LOCAL_PORT_F);
  node.port_count = mad_get_field(record, 0, IB_SA_NR_NPORTS_F);
  node.node_guid = mad_get_field64(record, 0, IB_SA_NR_GUID_F);
  node.port_guid = mad_get_field64(record, 0, IB_SA_NR_PORT_GUID_F);
  node.system_guid = mad_get_field64(record, 0, IB_SA_NR_SYSTEM_GUID_F);
  node.vendor_id = mad_get_field(record, 0, IB_SA_NR_VENDORID_F);
  node.device_id = mad_get_field(record, 0, IB_SA_NR_DEVID_F);
  std::array<char, 64> description{};
  mad_get_array(record, 0, IB_SA_NR_NODEDESC_F, description.data());
  node.description.assign(description.data(), strnlen(description.data(), description.size()));
  if (node.type < NodeType::adapter || node.type > NodeType::router) {
    reject(reply, "inconsistent: a record has node type " + std::to_string(static_cast<unsigned>(node.type)));
  }
  // A switch's LID belongs to its port 0; the record has the port by which the manager came in.
  if (node.type == NodeType::network_switch) node.port = 0;
  return node;
}

// libibmad names only a few of a path record's fields; libibverbs has the whole layout.
Path decode_path(const Reply& reply, const uint8_t* bytes) {
  ibv_path_record record{};
  std::memcpy(&record, bytes, sizeof record);
  Path path;
  path.source_lid = be16toh(record.slid);
  path.destination_lid = be16toh(record.dlid);
  std::memcpy(path.source_gid.data(), record.sgid.raw, sizeof record.sgid);
  std::memcpy(path.destination_gid.data(), record.dgid.raw, sizeof record.dgid);
  path.sl = be16toh(record.qosclass_sl) & 0xf;
  path.pkey = be16toh(record.pkey);
  path.hop_limit = be32toh(record.flowlabel_hoplimit) & 0xff;
  path.traffic_class = record.tclass;

  const unsigned mtu = umad_sa_get_rate_mtu_or_life(record.mtu);
  if (mtu < IBV_MTU_256 || mtu > IBV_MTU_4096) {
    reject(reply, "inconsistent: the path has MTU code " + std::to_string(mtu));
  }
  path.mtu_bytes = 128U << mtu;
  path.rate_code = umad_sa_get_rate_mtu_or_life(record.rate);
  path.rate_gbps = path.rate_code < kRatesGbps.size() ? kRatesGbps[path.rate_code] : 0;
  const unsigned lifetime = umad_sa_get_rate_mtu_or_life(record.packetlifetime);
  path.packet_lifetime_ns = kLifetimeUnitNs << std::min(lifetime, kLongestLifetime);
  return path;
}

uint64_t guid_of(const Gid& gid) {
  uint64_t guid = 0;
  std::memcpy(&guid, &gid[8], sizeof guid);
  return be64toh(guid);
}

}  // namespace

const char* to_text(NodeType type) {
  switch (type) {
    case NodeType::adapter:
      return "adapter";
    case NodeType::network_switch:
      return "switch";
    case NodeType::router:
      return "router";
  }
  return "unknown";
}

std::vector<Node> node_table(Channel& channel) {
  Reply reply = channel.ask(sa_request(channel, Method::get_table, UMAD_SA_ATTR_NODE_REC));
  std::vector<Node> nodes;
  std::unordered_set<uint64_t> seen;
  for (uint8_t* record : split_table(reply, IB_SA_NR_RECSZ)) {
    const Node& node = nodes.emplace_back(decode_node(reply, record));
    if (!seen.insert(node.port_guid).second) {
      reject(reply, "inconsistent: it lists port " + hex(node.port_guid, 16) + " twice");
    }
  }
  if (nodes.empty()) reject(reply, "inconsistent: it lists no node, not even this one");
  std::stable_sort(nodes.begin(), nodes.end(), [](const Node& a, const Node& b) { return a.lid < b.lid; });
  return nodes;
}

std::optional<Node> find_node(Channel& channel, const Destination& destination) {
  Request request = sa_request(channel, Method::get, UMAD_SA_ATTR_NODE_REC);
  if (const Lid* lid = std::get_if<Lid>(&destination)) {
    request.component_mask = kNodeLid;
    mad_set_field(request.data.data(), 0, IB_SA_NR_LID_F, *lid);
  } else {
    request.component_mask = kNodePortGuid;
    mad_set_field64(request.data.data(), 0, IB_SA_NR_PORT_GUID_F, guid_of(std::get<Gid>(destination)));
  }
  Reply reply = channel.ask(request);
  if (no_such_record(reply)) return std::nullopt;
  return decode_node(reply, reply.data(IB_SA_NR_RECSZ).data());
}

std::optional<Path> find_path(Channel& channel, const Destination& destination,
                              std::optional<uint16_t> pkey) {
  Request request = sa_request(channel, Method::get, UMAD_SA_ATTR_PATH_REC);
  ibv_path_record wanted{};
  wanted.reversible_numpath = kOneReversiblePath;
  request.component_mask = kPathReversible | kPathCount;
  const Lid* lid = std::get_if<Lid>(&destination);
  if (lid) {
    request.component_mask |= kPathSourceLid | kPathDestinationLid;
    wanted.slid = htobe16(channel.port().lid);
    wanted.dlid = htobe16(*lid);
  } else {
    request.component_mask |= kPathSourceGid | kPathDestinationGid;
    std::memcpy(wanted.sgid.raw, channel.port().gid.data(), sizeof wanted.sgid);
    std::memcpy(wanted.dgid.raw, std::get<Gid>(destination).data(), sizeof wanted.dgid);
  }
  if (pkey) {
    request.component_mask |= kPathPkey;
    wanted.pkey = htobe16(*pkey | kFullMember);
  }
  std::memcpy(request.data.data(), &wanted, sizeof wanted);

  Reply reply = channel.ask(request);
  if (no_such_record(reply)) return std::nullopt;
  const Path path = decode_path(reply, reply.data(sizeof wanted).data());
  // Only the GUID must match: the link-local prefix is another name for the subnet's own.
  const bool arrives = lid ? path.destination_lid == *lid
                           : guid_of(path.destination_gid) == guid_of(std::get<Gid>(destination));
  if (!arrives || path.destination_lid == 0) reject(reply, "inconsistent: its path leads somewhere else");
  if (pkey && partition_of(path.pkey) != partition_of(*pkey)) {
    reject(reply, "inconsistent: its path is in partition " + hex(path.pkey, 4));
  }
  return path;
}

}  // namespace redat::fabric
