#pragma once

#include "ia/verbs/device.h"
#include "ia/verbs/ports.h"

namespace redat::ia::verbs {

// Finds a port's device without rdma_cm. The device stays valid for as long as this lives, and after that if
// it has been opened.
class NamedPort {
 public:
  explicit NamedPort(DevicePort port);

  // Throws, naming the cause, if libibverbs lacks the device, or if only rdma_cm can connect it.
  Site site(std::uint32_t queue_key, std::uint32_t default_inline) const;

 private:
  struct Free {
    void operator()(ibv_device** list) const noexcept { foreign(rdma().ibv_free_device_list, list); }
  };

  DevicePort port_;
  std::unique_ptr<ibv_device*[], Free> devices_;
};

}  // namespace redat::ia::verbs
