#pragma once

#include "ia/soft/protocol/wire.h"
#include "ia/verbs/memory.h"
#include "ia/verbs/stock/routes.h"

namespace redat::ia::automatic {

// A queue pair that is its own peer, by which the device does the atomics of a zone's software connections.
class Loopback {
 public:
  Loopback(const verbs::Device& device, const verbs::stock::Routes& routes, ibv_pd* domain);

  // Waits for the device, which takes microseconds. Gives the old value, or nothing from the first failure
  // on.
  std::optional<std::uint64_t> perform(const wire::Head& request);

 private:
  verbs::DevicePages result_;
  verbs::Owned<ibv_mr> region_;
  verbs::Owned<ibv_cq> queue_;
  verbs::Owned<ibv_qp> pair_;
  bool failed_ = false;
};

}  // namespace redat::ia::automatic
