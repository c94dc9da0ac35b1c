#pragma once

#include <memory>

#include "ia/link.h"
#include "ia/verbs/device.h"

namespace redat::ia::verbs {

// Listens for connections and, where the device has datagrams, for lookups on the same port.
std::unique_ptr<Listener> start_listener(Device& device, ListenerOwner& owner, const Address& local);

}  // namespace redat::ia::verbs
