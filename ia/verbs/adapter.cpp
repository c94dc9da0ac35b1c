// The verbs transport: rdma_cm and libibverbs, on InfiniBand, RoCE and iWARP.
#include <arpa/inet.h>
#include <endian.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "ia/transport.h"
#include "ia/verbs/datagrams.h"
#include "ia/verbs/link.h"
#include "ia/verbs/ports.h"
#include "ia/verbs/rdma_cm/listener.h"
#include "ia/verbs/rdma_cm/wire.h"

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
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(AF_INET6, gid.raw, text.data(), text.size());
  return text.data();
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
  result.provider_name = "CMA";  // programs compare it with their peer's, which may be the stock provider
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
  result.max_reply_private_data =
      static_cast<DAT_COUNT>(device.private_data_room(kRejectRoom) - kRejectMark.size());
  result.max_private_data = iwarp ? result.max_reply_private_data : static_cast<DAT_COUNT>(kRequestRoom);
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

// Every driver takes these, where its own limits allow.
constexpr QueueSizes kModestQueues{1024, 4, 1024, 4};

bool covers(const QueueSizes& larger, const QueueSizes& sizes) {
  return sizes.requests <= larger.requests && sizes.request_segments <= larger.request_segments &&
         sizes.receives <= larger.receives && sizes.receive_segments <= larger.receive_segments;
}

class VerbsAdapter final : public Adapter {
 public:
  explicit VerbsAdapter(const AdapterContext& context)
      : device_(context), capabilities_(capabilities_of(device_)) {
    // Only iWARP's qualifiers are ports that a firewall sees.
    if (device_.is_iwarp()) capabilities_.ports.range = context.options.ports;
  }

  const Capabilities& capabilities() override {
    capabilities_.port_status = state_text(device_.lost() ? IBV_PORT_DOWN : device_.port().state);
    return capabilities_;
  }

  const Address& address() const override { return device_.address(); }

  std::unique_ptr<Zone> create_zone() override { return std::make_unique<VerbsZone>(device(), addresses_); }

  std::unique_ptr<Registration> register_region(Region& region) override {
    return std::make_unique<VerbsRegistration>(device(), region);
  }

  std::unique_ptr<Window> create_window(Zone& zone, bool for_link) override {
    return std::make_unique<VerbsWindow>(device(), VerbsZone::of(&zone), for_link);
  }

  std::unique_ptr<SharedQueue> create_shared_queue(SharedQueueOwner& owner, Zone& zone, std::uint32_t depth,
                                                   std::uint32_t max_segments) override {
    return std::make_unique<VerbsSharedQueue>(device(), owner, VerbsZone::of(&zone), depth, max_segments);
  }

  void check_queues(const QueueSizes& sizes) override {
    if (device_.lost() || covers(kModestQueues, sizes) || covers(tried_, sizes)) return;
    QueuePair::try_sizes(device_, sizes);
    tried_ = sizes;
  }

  std::unique_ptr<Listener> listen(ListenerOwner& owner, const Address& local) override {
    return start_listener(device(), owner, local);
  }

  std::unique_ptr<Link> connect(LinkOwner& owner, WorkOwner& work, const Address& remote, Bytes private_data,
                                Multipath) override {
    auto link = std::make_unique<VerbsLink>(device(), owner, work);
    link->connect(remote, private_data);
    device_.rely_on_standby();
    return link;
  }

  void before_fork() noexcept override {
    if (ForkGuard* const guard = device_.fork_guard()) guard->reset();
  }

  void on_user_changed() override {
    if (ForkGuard* const guard = device_.fork_guard()) guard->on_user_changed();
  }

  std::unique_ptr<Datagrams> create_datagrams(WorkOwner& work) override {
    return std::make_unique<VerbsDatagrams>(device(), work);
  }

  void free_address_handle(const DAT_IB_ADDR_HANDLE& peer) override { addresses_.remove(peer); }

 private:
  Device& device() {
    device_.require_present();
    return device_;
  }

  Device device_;
  Capabilities capabilities_;
  QueueSizes tried_{};
  AddressBook addresses_;
};

std::unique_ptr<Adapter> open_adapter(const AdapterContext& context) {
  rdma();  // first, since installing a device would not help without it
  return std::make_unique<VerbsAdapter>(context);
}

const TransportEntry registered(
    {.name = "verbs", .open = open_adapter, .built_ins = list_built_ins, .rank = 0});

}  // namespace
}  // namespace redat::ia::verbs
