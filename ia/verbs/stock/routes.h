// The way to a peer's queue pair. The stock managers ask no subnet administrator: they go by the peer's
// record and the site's settings.
#pragma once

#include "ia/verbs/device.h"
#include "ia/verbs/stock/message.h"

namespace redat::ia::verbs::stock {

class Routes {
 public:
  explicit Routes(const Device& device);

  Record own_record(std::uint32_t queue_pair, ibv_qp_type type) const;
  Offer offer(std::uint32_t queue_pair, ibv_qp_type type, std::uint32_t reads_in) const;
  // Whether packets need the peer's GID.
  bool are_global() const;
  ibv_ah_attr to(const Record& peer) const;
  ibv_mtu mtu_with(const Offer& theirs) const;
  // Fills in a connection's step to the state that `attributes` names, RTR or RTS, and returns its mask.
  int describe_step(const Offer& theirs, std::uint8_t reads_in, std::uint32_t reads_out,
                    ibv_qp_attr& attributes) const;

 private:
  ibv_mtu own_mtu() const;

  const Device& device_;
  std::uint8_t service_level_;
  std::uint8_t traffic_class_;
  std::uint8_t hop_limit_;
  bool global_routing_;
  std::optional<ibv_mtu> largest_mtu_;
};

}  // namespace redat::ia::verbs::stock
