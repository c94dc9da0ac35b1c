// The other end of a self-test's connections: a target for RDMA that also answers messages.
#pragma once

#include "tools/selftest/protocol.h"

namespace redat::selftest {

class Responder {
 public:
  // Qualifier 0 takes a free one.
  Responder(const std::string& adapter, DAT_CONN_QUAL qualifier);

  tools::Address address() const { return adapter_.address(); }
  DAT_CONN_QUAL qualifier() const { return listener_.qualifier(); }

  // Serves one connection after another, until it is told to leave.
  void run();

 private:
  void serve(DAT_CR_HANDLE request, Order::Kind kind);
  void answer(const tools::Endpoint& endpoint, const DAT_EVENT& arrival, Order::Kind kind);
  void obey(const tools::Endpoint& endpoint, const Command& command);
  void echo_datagram(DAT_CR_HANDLE request);
  void post_receive(const tools::Endpoint& endpoint);

  tools::Adapter adapter_;
  tools::Evd requests_;
  tools::Listener listener_;
  Memory inbox_;
  Memory outbox_;
  Memory target_;
};

}  // namespace redat::selftest
