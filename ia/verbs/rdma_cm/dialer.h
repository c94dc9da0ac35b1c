// The active side's steps that connections and datagram lookups share.
#pragma once

#include <optional>

#include "ia/link.h"
#include "ia/verbs/rdma_cm/adapter.h"

namespace redat::ia::verbs {

// Resolves an id's address and then its route, repeating a step that times out.
class Dialer {
 public:
  // Starts the first step, or throws.
  Dialer(RdmaCm& manager, rdma_cm_id& id, const Address& remote);

  const Address& local() const { return local_; }
  const Address& remote() const { return remote_; }
  // As Link::unreached, up to the route.
  const char* unreached() const;

  // For every event but ROUTE_RESOLVED and the peer's accept. Returns an ending if the attempt is over. Its
  // private data points into the event.
  std::optional<Ending> on_event(rdma_cm_id& id, const CmEvent& event);
  // rdma_connect has failed with this errno value.
  Ending on_connect_error(int error) const;

 private:
  int resolve_address(rdma_cm_id& id);
  std::optional<Ending> resolve_route(rdma_cm_id& id);
  Ending unreachable(int status, const std::string& what) const;
  Ending no_listener(int status) const;
  Ending refusal(const rdma_cm_id& id, const CmEvent& event) const;

  RdmaCm& manager_;
  Address local_;
  Address remote_;
  int retries_left_;
  bool address_resolved_ = false;
};

}  // namespace redat::ia::verbs
