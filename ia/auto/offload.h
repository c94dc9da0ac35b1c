#pragma once

#include "ia/soft/offload.h"

namespace redat::ia::automatic {

// Opens the best RDMA port that this process can use. On a host that has none, it loads no library.
soft::Offloading find_device(const AdapterContext& context);

}  // namespace redat::ia::automatic
