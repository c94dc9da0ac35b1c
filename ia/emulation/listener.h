#pragma once

#include <vector>

#include "ia/emulation/carrier.h"

namespace redat::ia::emulation {

// Listens on one port of every carrier. A client that has not greeted in time is dropped.
std::unique_ptr<Listener> listen_on(Host& host, const std::vector<std::unique_ptr<Carrier>>& carriers,
                                    ListenerOwner& owner, const Address& local);

}  // namespace redat::ia::emulation
