#include "ia/verbs/stock/routes.h"

#include <algorithm>
#include <bit>
#include <climits>

namespace redat::ia::verbs::stock {
namespace {

std::optional<ibv_mtu> mtu_setting() {
  const auto bytes = setting<unsigned>("DAPL_IB_MTU", 256, 4096);
  if (!bytes) return {};
  if (std::has_single_bit(*bytes)) return static_cast<ibv_mtu>(std::countr_zero(*bytes / 128));
  report_unusable_setting("DAPL_IB_MTU", "expected 256, 512, 1024, 2048 or 4096");
  return {};
}

}  // namespace

Routes::Routes(const Device& device)
    : device_(device),
      service_level_(setting<std::uint8_t>("DAPL_IB_SL", 0, 15).value_or(0)),
      traffic_class_(setting<std::uint8_t>("DAPL_TCLASS", 0, 255).value_or(0)),
      hop_limit_(setting<std::uint8_t>("DAPL_HOP_LIMIT", 0, 255).value_or(255)),
      global_routing_(setting<int>("DAPL_GLOBAL_ROUTING", 0, INT_MAX).value_or(0) != 0),
      largest_mtu_(mtu_setting()) {}

Record Routes::own_record(std::uint32_t queue_pair, ibv_qp_type type) const {
  return {.lid = device_.port().lid,
          .queue_pair = queue_pair,
          .gid = std::bit_cast<Gid>(device_.gid()),
          .type = static_cast<std::uint8_t>(type)};
}

Offer Routes::offer(std::uint32_t queue_pair, ibv_qp_type type, std::uint32_t reads_in) const {
  return {own_record(queue_pair, type), static_cast<std::uint8_t>(std::clamp(reads_in, 1U, 255U)),
          static_cast<std::uint8_t>(own_mtu())};
}

bool Routes::are_global() const {
  return global_routing_ || !device_.is_infiniband() || (device_.port().flags & IBV_QPF_GRH_REQUIRED) != 0;
}

ibv_ah_attr Routes::to(const Record& peer) const {
  ibv_ah_attr path{};
  path.port_num = device_.port_number();
  path.dlid = peer.lid;
  path.sl = service_level_;
  if (!are_global() || peer.gid == Gid{}) return path;
  path.is_global = 1;
  path.grh = {std::bit_cast<ibv_gid>(peer.gid), 0, 0, hop_limit_, traffic_class_};
  return path;
}

int Routes::describe_step(const Offer& theirs, std::uint8_t reads_in, std::uint32_t reads_out,
                          ibv_qp_attr& attributes) const {
  constexpr std::uint8_t kAckTimeout = 20;
  attributes.ah_attr = to(theirs.from);
  attributes.path_mtu = mtu_with(theirs);
  attributes.dest_qp_num = theirs.from.queue_pair;
  attributes.max_dest_rd_atomic = reads_in;
  // With 0, a device would hold a read for ever, where the peer should refuse it.
  attributes.max_rd_atomic =
      static_cast<std::uint8_t>(std::max(std::min<std::uint32_t>(reads_out, theirs.reads_in), 1U));
  attributes.timeout = std::max(kAckTimeout, device_.limits().local_ca_ack_delay);
  return attributes.qp_state == IBV_QPS_RTR
             ? IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
             : IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                   IBV_QP_MAX_QP_RD_ATOMIC;
}

ibv_mtu Routes::own_mtu() const {
  return std::min(device_.port().active_mtu, largest_mtu_.value_or(IBV_MTU_4096));
}

// A peer that offers none uses what the site has set, or else 2048.
ibv_mtu Routes::mtu_with(const Offer& theirs) const {
  return std::min(own_mtu(),
                  theirs.mtu != 0 ? static_cast<ibv_mtu>(theirs.mtu) : largest_mtu_.value_or(IBV_MTU_2048));
}

}  // namespace redat::ia::verbs::stock
