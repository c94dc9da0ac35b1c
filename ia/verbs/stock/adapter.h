// What the socket and datagram managers share: they trade the numbers of queue pairs, and need no IP address
// on the RDMA port.
#pragma once

#include "ia/verbs/adapter.h"
#include "ia/verbs/stock/call.h"
#include "ia/verbs/stock/routes.h"

namespace redat::ia::verbs::stock {

class StockAdapter : public VerbsAdapter {
 public:
  const Routes& routes() const { return routes_; }
  // Sends a request. Throws only for want of local resources, or for a qualifier that cannot be.
  virtual std::unique_ptr<Call> dial(CallOwner& owner, const Address& remote, const Offer& own,
                                     Bytes private_data) = 0;
  // Hands a request that has arrived to its service point.
  void raise(ListenerOwner& owner, std::unique_ptr<Call> call, const Offer& theirs, Bytes private_data);

  std::unique_ptr<Link> connect(LinkOwner& owner, WorkOwner& work, const Address& remote, Bytes private_data,
                                Multipath multipath) final;
  std::unique_ptr<Lookup> look_up(LookupOwner& owner, Datagrams& endpoint, const Address& remote,
                                  Bytes private_data) final;

 protected:
  StockAdapter(const AdapterContext& context, const char* provider_name, std::uint32_t default_inline);

 private:
  Routes routes_;
};

// Each takes the call, unless it throws.
std::unique_ptr<Link> accept_link(StockAdapter& adapter, LinkOwner& owner, WorkOwner& work,
                                  std::unique_ptr<Call>& call, const Offer& theirs, Bytes private_data);
std::unique_ptr<Lookup> accept_lookup(StockAdapter& adapter, LookupOwner& owner, Datagrams& endpoint,
                                      std::unique_ptr<Call>& call, const Offer& theirs, Bytes private_data);

}  // namespace redat::ia::verbs::stock
