#include "ia/verbs/adapter.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "ia/transport.h"
#include "ia/verbs/datagrams.h"
#include "ia/verbs/ports.h"
#include "ia/verbs/spare_pair.h"

namespace redat::ia::verbs {
namespace {

std::string guid_text(std::uint64_t big_endian) {
  const std::uint64_t guid = be64toh(big_endian);
  const auto part = [guid](int shift) { return static_cast<unsigned>(guid >> shift & 0xffff); };
  std::array<char, 20> text{};
  std::snprintf(text.data(), text.size(), "%04x:%04x:%04x:%04x", part(48), part(32), part(16), part(0));
  return text.data();
}

std::string gid_text(const ibv_gid& gid) {
  return guid_text(gid.global.subnet_prefix) + ":" + guid_text(gid.global.interface_id);
}

const char* state_text(ibv_port_state state) {
  switch (state) {
    case IBV_PORT_ACTIVE:
    case IBV_PORT_ACTIVE_DEFER:
      return "ACTIVE";
    case IBV_PORT_INIT:
      return "INIT";
    case IBV_PORT_ARMED:
      return "ARMED";
    default:
      return "DOWN";
  }
}

void describe_hardware(const Device& device, Capabilities& result) {
  const ibv_device_attr& limits = device.limits();
  result.device_name = device.name();
  std::array<char, 16> vendor{};
  std::snprintf(vendor.data(), vendor.size(), "0x%06x", limits.vendor_id);
  result.vendor_name = vendor.data();
  result.driver = device.driver().name;
  result.firmware.assign(limits.fw_ver, strnlen(limits.fw_ver, sizeof limits.fw_ver));
  result.hardware_version = limits.hw_ver;
  char* rest = nullptr;
  result.firmware_major = static_cast<std::uint32_t>(std::strtoul(limits.fw_ver, &rest, 10));
  if (*rest == '.') result.firmware_minor = static_cast<std::uint32_t>(std::strtoul(rest + 1, nullptr, 10));
  result.node_guid = guid_text(limits.node_guid);
  result.gid = gid_text(device.gid());
  result.port_number = device.port_number();
  result.mtu = 128U << device.port().active_mtu;
}

// Every driver takes these, where its own limits allow.
constexpr QueueSizes kModestQueues{1024, 4, 1024, 4};

bool covers(const QueueSizes& larger, const QueueSizes& sizes) {
  return sizes.requests <= larger.requests && sizes.request_segments <= larger.request_segments &&
         sizes.receives <= larger.receives && sizes.receive_segments <= larger.receive_segments;
}

std::unique_ptr<Adapter> open_adapter(const AdapterContext& context) {
  rdma();  // first, since installing a device would not help without it
  if (context.options.manager == conf::Manager::rdma) return open_with_rdma_cm(context);
  return context.options.manager == conf::Manager::datagram ? open_with_datagram_cm(context)
                                                            : open_with_socket_cm(context);
}

const TransportEntry registered({.name = "verbs",
                                 .open = open_adapter,
                                 .built_ins = list_built_ins,
                                 .rank = 0,
                                 .stock_settings = "DAPL_"});

}  // namespace

Capabilities capabilities_of(const Device& device) {
  const ibv_device_attr& limits = device.limits();
  const bool iwarp = device.is_iwarp();
  Capabilities result;
  describe_hardware(device, result);
  result.max_endpoints = limits.max_qp;
  const int deepest = std::min(limits.max_qp_wr / device.driver().units_per_send, limits.max_cqe) -
                      static_cast<int>(QueuePair::kSpareSends);
  result.max_queue_depth = std::min(deepest, device.tuning().max_queue_depth.value_or(deepest));
  result.max_segments = limits.max_sge;
  result.max_read_segments =
      limits.max_sge_rd > 0 ? std::min(limits.max_sge_rd, limits.max_sge) : limits.max_sge;
  result.max_reads_in = device.has_connections() ? limits.max_qp_rd_atom : 0;
  result.max_reads_out = device.has_connections() ? limits.max_qp_init_rd_atom : 0;
  result.max_zones = limits.max_pd;
  result.max_regions = limits.max_mr;
  result.max_windows = device.has_windows() ? limits.max_mw : 0;
  result.max_shared_queues = limits.max_srq;
  result.max_shared_depth = std::min(limits.max_srq_wr, limits.max_cqe);
  result.max_shared_segments = limits.max_srq_sge;
  result.max_completions = limits.max_cqe;
  result.max_region_size = limits.max_mr_size;
  result.max_message_size = device.port().max_msg_sz;
  result.link_windows = device.has_window_type(IBV_MW_TYPE_2);
  result.atomics = device.has_atomics();
  result.needs_aligned_results = device.driver().needs_aligned_results;
  result.immediate_data = device.has_connections() && !iwarp;
  result.connections = device.has_connections();
  result.datagrams = device.has_datagrams();
  return result;
}

VerbsAdapter::VerbsAdapter(const AdapterContext& context, const Site& site)
    : device_(context, site), capabilities_(capabilities_of(device_)) {}

Device& VerbsAdapter::present_device() {
  device_.require_present();
  return device_;
}

const Capabilities& VerbsAdapter::capabilities() {
  capabilities_.port_status = state_text(device_.lost() ? IBV_PORT_DOWN : device_.port().state);
  return capabilities_;
}

std::unique_ptr<Zone> VerbsAdapter::create_zone() {
  return std::make_unique<VerbsZone>(present_device(), addresses_);
}

std::unique_ptr<Registration> VerbsAdapter::register_region(Region& region) {
  return std::make_unique<VerbsRegistration>(present_device(), region);
}

std::unique_ptr<Window> VerbsAdapter::create_window(Zone& zone, bool for_link) {
  return std::make_unique<VerbsWindow>(present_device(), VerbsZone::of(&zone), for_link);
}

std::unique_ptr<SharedQueue> VerbsAdapter::create_shared_queue(SharedQueueOwner& owner, Zone& zone,
                                                               std::uint32_t depth,
                                                               std::uint32_t max_segments) {
  return std::make_unique<VerbsSharedQueue>(present_device(), owner, VerbsZone::of(&zone), depth,
                                            max_segments);
}

void VerbsAdapter::check_queues(const QueueSizes& sizes) {
  if (device_.lost() || covers(kModestQueues, sizes) || covers(tried_, sizes)) return;
  QueuePair::try_sizes(device_, sizes);
  tried_ = sizes;
}

void VerbsAdapter::prepare(WorkOwner& work) noexcept {
  try {
    work.prepared = std::make_unique<SparePair>(present_device(), work);
  } catch (const std::exception& error) {
    log(Level::debug, "verbs: ", error.what());
  }
}

std::unique_ptr<Datagrams> VerbsAdapter::create_datagrams(WorkOwner& work) {
  return std::make_unique<VerbsDatagrams>(present_device(), work, address());
}

}  // namespace redat::ia::verbs
