// A connection that a call sets up and ends.
#include "ia/verbs/stock/link.h"

#include "ia/verbs/stock/adapter.h"

namespace redat::ia::verbs::stock {
namespace {

class StockLink final : public HandMovedLink, CallOwner {
 public:
  StockLink(StockAdapter& adapter, LinkOwner& owner, WorkOwner& work, State state)
      : HandMovedLink(adapter.device(), adapter.routes(), owner, work, state) {}

  static std::unique_ptr<Link> connect(StockAdapter& adapter, LinkOwner& owner, WorkOwner& work,
                                       const Address& remote, Bytes private_data) {
    auto link = std::make_unique<StockLink>(adapter, owner, work, State::dialing);
    link->take(adapter.dial(*link, remote, link->own_offer(), private_data));
    return link;
  }

  // The queue pair is ready before the reply leaves, since the requester's data may follow at once.
  static std::unique_ptr<Link> accept(StockAdapter& adapter, LinkOwner& owner, WorkOwner& work,
                                      std::unique_ptr<Call>& call, const Offer& theirs, Bytes private_data) {
    auto link = std::make_unique<StockLink>(adapter, owner, work, State::accepting);
    if (const int error = link->move_to_peer(theirs)) {
      link->end_soon(link->no_path(error, call->remote));
    } else {
      Offer own = link->own_offer();
      own.mtu = static_cast<std::uint8_t>(adapter.routes().mtu_with(theirs));
      call->accept(*link, own, private_data);
    }
    link->take(std::move(call));
    return link;
  }

  const char* unreached() const override { return call_ ? call_->unreached() : nullptr; }

 private:
  void take(std::unique_ptr<Call> call) {
    call_ = std::move(call);
    set_ends(call_->local, call_->remote);
  }

  Ending no_path(int error, const Address& remote) const {
    return {EndReason::unreachable, error,
            "the RDMA port has no path to that of " + remote.host_text() + ": " + errno_text(error) +
                device().unreachable_hint()};
  }

  void on_reply(const Offer& theirs, Bytes private_data) override {
    if (!theirs.names_queue_pair() || theirs.from.is_datagram()) return end(unfit_reply());
    if (const int error = move_to_peer(theirs)) return end(no_path(error, call_->remote));
    call_->confirm();
    set_ends(call_->local, call_->remote);
    establish(private_data);
  }

  void on_ready() override {
    if (state() == State::accepting) establish({});
  }

  void on_ended(const Ending& ending) override {
    ending.why == EndReason::peer_closed ? on_disconnected(ending.status) : end(ending);
  }

  void on_early_data() override { call_->on_early_data(); }
  void hang_up() noexcept override { call_.reset(); }

  std::unique_ptr<Call> call_;
};

}  // namespace

HandMovedLink::HandMovedLink(Device& device, const Routes& routes, LinkOwner& owner, WorkOwner& work,
                             State state)
    : VerbsLink(device, owner, work), routes_(routes) {
  prepare_queue_pair(state);
}

int HandMovedLink::move_to_peer(const Offer& theirs, std::uint32_t own_first_packet,
                                std::uint32_t their_first_packet) {
  return make_ready(IBV_QPS_RTR, [&](ibv_qp_attr& attributes, int& mask) {
    mask = routes_.describe_step(theirs, own_offer().reads_in, work().max_reads_out, attributes);
    attributes.sq_psn = own_first_packet;
    attributes.rq_psn = their_first_packet;
    attributes.retry_cnt = attributes.rnr_retry = kMostRetries;
    return 0;
  });
}

std::unique_ptr<Link> StockAdapter::connect(LinkOwner& owner, WorkOwner& work, const Address& remote,
                                            Bytes private_data, Multipath) {
  std::unique_ptr<Link> link = StockLink::connect(*this, owner, work, remote, private_data);
  device().rely_on_standby();
  return link;
}

std::unique_ptr<Link> accept_link(StockAdapter& adapter, LinkOwner& owner, WorkOwner& work,
                                  std::unique_ptr<Call>& call, const Offer& theirs, Bytes private_data) {
  return StockLink::accept(adapter, owner, work, call, theirs, private_data);
}

}  // namespace redat::ia::verbs::stock
