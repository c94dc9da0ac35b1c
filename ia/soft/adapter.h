#pragma once

#include <initializer_list>
#include <string_view>

#include "ia/soft/socket_transport.h"
#include "ia/transport.h"

namespace redat::ia::soft {

// An adapter that listens on all the transports, and connects over the first that reaches the peer.
std::unique_ptr<Adapter> open_adapter(const AdapterContext& context, std::string_view transport,
                                      std::initializer_list<SocketTransportFactory> transports,
                                      Offloading offloading = {});

// `name` on loopback, and `name`-INTERFACE for every interface.
std::vector<BuiltIn> on_every_interface(const std::string& name);

}  // namespace redat::ia::soft
