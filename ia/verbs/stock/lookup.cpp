// A call by which two datagram endpoints find each other. Each side's address handle comes with its last
// step.
#include "ia/verbs/datagrams.h"
#include "ia/verbs/stock/adapter.h"

namespace redat::ia::verbs::stock {
namespace {

class StockLookup final : public Lookup, Dependent, CallOwner {
 public:
  StockLookup(StockAdapter& adapter, LookupOwner& owner, Datagrams& endpoint)
      : Dependent(adapter.device()),
        adapter_(adapter),
        owner_(owner),
        zone_(static_cast<VerbsDatagrams&>(endpoint).zone()),
        own_(adapter.routes().offer(endpoint.info().queue_pair, IBV_QPT_UD, 0)) {
    device().require_present();
    device().rely_on_standby();
  }

  void ask(const Address& remote, Bytes private_data) {
    call_ = adapter_.dial(*this, remote, own_, private_data);
  }

  void answer(std::unique_ptr<Call>& call, const Offer& theirs, Bytes private_data) {
    call->accept(*this, own_, private_data);
    call_ = std::move(call);
    peer_ = theirs.from;
  }

  const char* unreached() const override { return call_ ? call_->unreached() : nullptr; }
  void close() noexcept override { call_.reset(); }

 private:
  void on_reply(const Offer& theirs, Bytes private_data) override {
    if (!theirs.names_queue_pair() || !theirs.from.is_datagram()) return on_ended(unfit_reply());
    peer_ = theirs.from;
    finish(true, private_data);
  }

  void on_ready() override { finish(false, {}); }

  void finish(bool confirms, Bytes private_data) {
    DAT_IB_ADDR_HANDLE peer{};
    try {
      peer =
          zone_.add_peer(adapter_.routes().to(peer_), peer_.queue_pair, adapter_.for_program(call_->remote));
    } catch (const std::exception& error) {
      return on_ended(ending_of(EndReason::failed, 0, error.what()));
    }
    if (confirms) call_->confirm();
    close();
    owner_.on_found(peer, private_data);
  }

  void on_ended(const Ending& ending) override {
    if (!call_) return;
    close();
    owner_.on_ended(ending);
  }

  void on_device_lost(const std::string& reason) override { on_ended({EndReason::failed, ENODEV, reason}); }

  StockAdapter& adapter_;
  LookupOwner& owner_;
  const VerbsZone& zone_;
  Offer own_;
  Record peer_;
  std::unique_ptr<Call> call_;
};

}  // namespace

std::unique_ptr<Lookup> StockAdapter::look_up(LookupOwner& owner, Datagrams& endpoint, const Address& remote,
                                              Bytes private_data) {
  auto lookup = std::make_unique<StockLookup>(*this, owner, endpoint);
  lookup->ask(remote, private_data);
  return lookup;
}

std::unique_ptr<Lookup> accept_lookup(StockAdapter& adapter, LookupOwner& owner, Datagrams& endpoint,
                                      std::unique_ptr<Call>& call, const Offer& theirs, Bytes private_data) {
  auto lookup = std::make_unique<StockLookup>(adapter, owner, endpoint);
  lookup->answer(call, theirs, private_data);
  return lookup;
}

}  // namespace redat::ia::verbs::stock
