#include "ia/verbs/stock/adapter.h"

#include "ia/verbs/named_port.h"

namespace redat::ia::verbs::stock {
namespace {

class StockRequest final : public Request {
 public:
  StockRequest(StockAdapter& adapter, std::unique_ptr<Call> call, const Offer& theirs, Bytes data)
      : adapter_(adapter), call_(std::move(call)), theirs_(theirs) {
    info = {"verbs", call_->local, call_->remote, theirs.from.queue_pair};
    private_data.assign(data.begin(), data.end());
    datagram = theirs.from.is_datagram();
  }

  std::unique_ptr<Link> accept(LinkOwner& owner, WorkOwner& work, Bytes data) override {
    return accept_link(adapter_, owner, work, call_, theirs_, data);
  }
  std::unique_ptr<Lookup> accept_datagram(LookupOwner& owner, Datagrams& endpoint, Bytes data) override {
    return accept_lookup(adapter_, owner, endpoint, call_, theirs_, data);
  }
  void reject(Bytes data) override { call_->reject(data); }

 private:
  StockAdapter& adapter_;
  std::unique_ptr<Call> call_;
  Offer theirs_;
};

}  // namespace

StockAdapter::StockAdapter(const AdapterContext& context, const char* provider_name,
                           std::uint32_t default_inline)
    : VerbsAdapter(context,
                   NamedPort(port_named(context.device, context.port)).site(kQueueKey, default_inline)),
      routes_(device()) {
  Capabilities& own = described();
  own.provider_name = provider_name;
  own.max_private_data = own.max_reply_private_data = kRoom;
  own.stock_datagrams = true;
  own.ports.low_bits = true;
}

void StockAdapter::raise(ListenerOwner& owner, std::unique_ptr<Call> call, const Offer& theirs,
                         Bytes private_data) {
  const Capabilities& own = described();
  if (device().lost() || !(theirs.from.is_datagram() ? own.datagrams : own.connections)) return;
  owner.on_request(std::make_unique<StockRequest>(*this, std::move(call), theirs, private_data));
}

}  // namespace redat::ia::verbs::stock
