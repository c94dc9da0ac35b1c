// A verbs adapter whose connections are set up by datagrams, as the stock libdaploucm's are.
#include "ia/verbs/stock/adapter.h"

#include <algorithm>
#include <climits>

#include "ia/os/random.h"
#include "ia/os/survive.h"
#include "ia/verbs/datagram_cm/address.h"
#include "ia/verbs/datagram_cm/mailbox.h"
#include "ia/verbs/datagram_cm/switchboard.h"

namespace redat::ia::verbs {
namespace stock {
namespace {

constexpr std::uint32_t kDatagramInline = 128;

// A site may say how large its jobs are. Above a threshold, the defaults are more patient.
bool is_large_job() {
  const auto count = [](const char* name, long usual) {
    return integer_setting(name, 1, INT_MAX).value_or(usual);
  };
  const std::int64_t product = std::int64_t{count("DAPL_NETWORK_NODES", 32)} * count("DAPL_NETWORK_PPN", 32);
  return count("DAPL_NETWORK_PROCESS_NUM", static_cast<long>(std::min<std::int64_t>(product, INT_MAX))) >
         count("DAPL_NETWORK_TRESHOLD", 1024);
}

Switchboard::Timing timing_setting(bool large_job) {
  using std::chrono::milliseconds;
  Switchboard::Timing timing;
  if (large_job) {
    timing.for_reply = timing.for_ready = milliseconds(16'000);
    timing.for_disconnect = milliseconds(400);
  }
  const auto read = [](const char* name, long least, milliseconds& time) {
    time = milliseconds(integer_setting(name, least, 86'400'000).value_or(time.count()));
  };
  read("DAPL_UCM_REP_TIME", 1, timing.for_reply);
  read("DAPL_UCM_RTU_TIME", 1, timing.for_ready);
  read("DAPL_UCM_DREP_TIME", 1, timing.for_disconnect);
  read("DAPL_UCM_WAIT_TIME", 0, timing.memory);
  timing.sends = setting<int>("DAPL_UCM_RETRY", 0, 255).value_or(timing.sends);
  timing.disconnect_repeats = setting<int>("DAPL_UCM_DREQ_RETRY", 0, 255).value_or(timing.disconnect_repeats);
  return timing;
}

class DatagramCm final : public StockAdapter, Switchboard::Network {
 public:
  DatagramCm(const AdapterContext& context, bool large_job)
      : StockAdapter(context, "UCM", kDatagramInline),
        timer_(context.engine),
        board_(*this, timing_setting(large_job), static_cast<std::uint32_t>(random_bits())) {
    if (!device().has_datagrams()) {
      fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED,
           device().name() + " has no datagrams: use a line that names libdaploscm or libdaplofa");
    }
    const int depth = setting<int>("DAPL_UCM_QP_SIZE", 1, INT_MAX).value_or(large_job ? 5000 : 500);
    if (!context.query_only) {
      mailbox_.emplace(device(), routes(),
                       std::min({depth, device().limits().max_qp_wr, device().limits().max_cqe}),
                       [this](Bytes datagram) { board_.receive(datagram); });
    }
    address_ = address_of(own_manager(), 0);
  }

  const Address& address() const override { return address_; }
  Address from_program(const sockaddr* given) const override {
    return address_of(stock::from_program(given, device().port().lid != 0, routes().are_global()), 0);
  }
  Address for_program(const Address& address) const override {
    return address.family() == AF_INET6 ? stock::for_program(manager_at(address)) : address;
  }

  std::unique_ptr<Listener> listen(ListenerOwner& owner, const Address& local) override {
    device().require_present();
    return board_.listen(local.port(),
                         [this, &owner](std::unique_ptr<Call> call, const Offer& theirs, Bytes data) {
                           raise(owner, std::move(call), theirs, data);
                         });
  }

  std::unique_ptr<Call> dial(CallOwner& owner, const Address& remote, const Offer& own,
                             Bytes private_data) override {
    return board_.dial(owner, remote, own, private_data);
  }

  bool flushed() const override {
    return device().lost() || !mailbox_ || (board_.flushed() && mailbox_->flushed());
  }

 private:
  Record own_manager() const override {
    return routes().own_record(mailbox_ ? mailbox_->queue_pair() : 0, IBV_QPT_UD);
  }
  int send(const Record& manager, Bytes datagram) noexcept override {
    return mailbox_->send(manager, datagram);
  }
  Clock::time_point now() const override { return Clock::now(); }

  void wake_at(Clock::time_point when) noexcept override {
    if (timer_.running() && wakes_at_ <= when) return;
    wakes_at_ = when;
    survive([&] { timer_.start(when - now(), [this] { board_.on_time(); }); });
  }

  Timer timer_;
  Clock::time_point wakes_at_;
  Switchboard board_;
  std::optional<Mailbox> mailbox_;
  Address address_;
};

}  // namespace
}  // namespace stock

std::unique_ptr<Adapter> open_with_datagram_cm(const AdapterContext& context) {
  return std::make_unique<stock::DatagramCm>(context, stock::is_large_job());
}

}  // namespace redat::ia::verbs
