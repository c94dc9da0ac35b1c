// A connection that a call sets up and ends.
#include "ia/verbs/link.h"

#include <algorithm>

#include "ia/verbs/stock/adapter.h"

namespace redat::ia::verbs::stock {
namespace {

constexpr std::uint8_t kAckTimeout = 20;

class StockLink final : public VerbsLink, CallOwner {
 public:
  StockLink(StockAdapter& adapter, LinkOwner& owner, WorkOwner& work, State state)
      : VerbsLink(adapter.device(), owner, work), routes_(adapter.routes()) {
    prepare_queue_pair(state);
  }

  static std::unique_ptr<Link> connect(StockAdapter& adapter, LinkOwner& owner, WorkOwner& work,
                                       const Address& remote, Bytes private_data) {
    auto link = std::make_unique<StockLink>(adapter, owner, work, State::dialing);
    link->take(adapter.dial(*link, remote, link->offer(), private_data));
    return link;
  }

  // The queue pair is ready before the reply leaves, since the requester's data may follow at once.
  static std::unique_ptr<Link> accept(StockAdapter& adapter, LinkOwner& owner, WorkOwner& work,
                                      std::unique_ptr<Call>& call, const Offer& theirs, Bytes private_data) {
    auto link = std::make_unique<StockLink>(adapter, owner, work, State::accepting);
    if (const int error = link->join(theirs)) {
      link->end_soon(link->no_path(error, call->remote));
    } else {
      Offer own = link->offer();
      own.mtu = static_cast<std::uint8_t>(adapter.routes().mtu_with(theirs));
      call->accept(*link, own, private_data);
    }
    link->take(std::move(call));
    return link;
  }

  const char* unreached() const override { return call_ ? call_->unreached() : nullptr; }

 private:
  Offer offer() const { return routes_.offer(info().queue_pair, IBV_QPT_RC, work().max_reads_in); }

  void take(std::unique_ptr<Call> call) {
    call_ = std::move(call);
    set_ends(call_->local, call_->remote);
  }

  int join(const Offer& theirs) {
    return make_ready(IBV_QPS_RTR, [&](ibv_qp_attr& attributes, int& mask) {
      attributes.ah_attr = routes_.to(theirs.from);
      attributes.path_mtu = routes_.mtu_with(theirs);
      attributes.dest_qp_num = theirs.from.queue_pair;
      attributes.rq_psn = attributes.sq_psn = kFirstPacket;
      attributes.max_dest_rd_atomic = offer().reads_in;
      // With 0, a device would hold a read for ever, where the peer should refuse it.
      attributes.max_rd_atomic = static_cast<std::uint8_t>(
          std::max(std::min<std::uint32_t>(work().max_reads_out, theirs.reads_in), 1U));
      attributes.timeout = std::max(kAckTimeout, device().limits().local_ca_ack_delay);
      attributes.retry_cnt = attributes.rnr_retry = kMostRetries;
      mask = attributes.qp_state == IBV_QPS_RTR
                 ? IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
                 : IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                       IBV_QP_MAX_QP_RD_ATOMIC;
      return 0;
    });
  }

  Ending no_path(int error, const Address& remote) const {
    return {EndReason::unreachable, error,
            "the RDMA port has no path to that of " + remote.host_text() + ": " + errno_text(error) +
                device().unreachable_hint()};
  }

  void on_reply(const Offer& theirs, Bytes private_data) override {
    if (!theirs.names_queue_pair() || theirs.from.is_datagram()) return end(unfit_reply());
    if (const int error = join(theirs)) return end(no_path(error, call_->remote));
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

  const Routes& routes_;
  std::unique_ptr<Call> call_;
};

}  // namespace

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
