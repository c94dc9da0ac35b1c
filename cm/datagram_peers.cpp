#include "cm/datagram_peers.h"

#include "cm/service_point.h"
#include "ia/os/log.h"

namespace redat::cm {

class DatagramPeers::Exchange final : private ia::LookupOwner {
 public:
  // Reserves `room` for the peer's private data, so that reporting the outcome allocates nothing.
  Exchange(DatagramPeers& peers, std::size_t room) : peers_(peers), id_(++peers.last_id_) {
    private_data_.reserve(room);
  }
  ~Exchange() { close_lookup(); }

  std::uint64_t id() const { return id_; }
  bool running() const { return attempt_ || lookup_; }

  void connect(const ia::Address& remote, DAT_TIMEOUT timeout, ia::Bytes private_data) {
    remote_ = remote;
    attempt_ = std::make_unique<Attempt>(
        peers_.context_.engine, timeout, private_data,
        [this](ia::Bytes data) {
          lookup_ = peers_.context_.adapter.look_up(*this, *peers_.datagrams_, remote_, data);
        },
        [this] { return lookup_ ? lookup_->unreached() : nullptr; },
        [this](Cause, const ia::Ending& ending) { give_up(ending); });
  }

  void accept(PendingRequest& request, ia::Bytes private_data) {
    remote_ = request.ends().remote;
    private_data_.assign(request.private_data());
    lookup_ = request.transport().accept_datagram(*this, *peers_.datagrams_, private_data);
  }

  void give_up(const ia::Ending& ending) {
    const bool rejected = ending.why == ia::EndReason::rejected;
    ia::log(ia::Level::warning, "datagram set-up with ", remote_, " ended: ", ending.reason);
    peers_.context_.publisher.record_refusal(state::make_address(peers_.connection_.local().get()),
                                             state::make_address(remote_.get()), "datagram set-up",
                                             ending.status, ending.reason);
    DAT_IB_EXTENSION_EVENT_DATA extension{};
    extension.type = rejected ? DAT_IB_UD_CONNECT_REJECT : DAT_IB_UD_CONNECT_ERROR;
    extension.status = DAT_IB_OP_ERR;
    report(rejected ? DAT_IB_UD_CONNECTION_REJECT_EVENT : DAT_IB_UD_CONNECTION_ERROR_EVENT, extension,
           ending.private_data);
  }

 private:
  void on_found(const DAT_IB_ADDR_HANDLE& peer, ia::Bytes private_data) override {
    peers_.connection_.apply(Cause::peer_found);
    DAT_IB_EXTENSION_EVENT_DATA extension{};
    extension.type = attempt_ ? DAT_IB_UD_REMOTE_AH : DAT_IB_UD_PASSIVE_REMOTE_AH;
    extension.remote_ah = peer;
    // Programs tell their callers apart by the request's data.
    report(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, extension,
           attempt_ ? private_data : private_data_.bytes());
  }

  void on_ended(const ia::Ending& ending) override {
    if (attempt_ && attempt_->schedule_retry(ending)) return close_lookup();
    give_up(ending);
  }

  void report(DAT_IB_EVENT_NUMBER event, DAT_IB_EXTENSION_EVENT_DATA extension, ia::Bytes private_data) {
    private_data_.assign(private_data);
    close_lookup();
    attempt_.reset();
    extension.context.as_64 = id_;
    peers_.owner_.on_peer_event(event, extension, private_data_.bytes());
  }

  void close_lookup() noexcept {
    if (!lookup_) return;
    lookup_->close();
    peers_.context_.engine.retire(std::move(lookup_));
  }

  DatagramPeers& peers_;
  std::uint64_t id_;
  ia::Address remote_;
  std::unique_ptr<ia::Lookup> lookup_;
  std::unique_ptr<Attempt> attempt_;
  PrivateData private_data_;
};

DatagramPeers::DatagramPeers(const Context& context, Connection& connection, DatagramOwner& owner,
                             ia::WorkOwner& work)
    : context_(context),
      connection_(connection),
      owner_(owner),
      sends_(work.requests),
      datagrams_(context.adapter.create_datagrams(work)) {
  connection.show_ends(datagrams_->info());
}

DatagramPeers::~DatagramPeers() {
  exchanges_.clear();
  context_.engine.destroy_retired();  // the lookups go before the queue pair that made them
}

void DatagramPeers::connect(const Destination& remote, DAT_TIMEOUT timeout, ia::Bytes private_data) {
  const auto room = static_cast<std::size_t>(context_.adapter.capabilities().max_reply_private_data);
  auto exchange = std::make_unique<Exchange>(*this, room);
  exchange->connect(remote.address, timeout, private_data);
  exchanges_.emplace(exchange->id(), std::move(exchange));
}

void DatagramPeers::accept(PendingRequest& request, ia::Bytes private_data) {
  // An answer cannot be taken back, so all that can fail comes before it.
  auto made = std::make_unique<Exchange>(*this, request.private_data().size());
  const auto entry = exchanges_.emplace(made->id(), std::move(made)).first;
  Exchange& exchange = *entry->second;
  if (!request.open()) {
    connection_.apply(Cause::reject);
    return exchange.give_up(ia::ending_of(ia::EndReason::failed, 0, "an operator had rejected the request"));
  }
  try {
    exchange.accept(request, private_data);
  } catch (...) {
    exchanges_.erase(entry);
    throw;
  }
}

bool DatagramPeers::release(std::uint64_t context) {
  const auto found = exchanges_.find(context);
  if (found == exchanges_.end() || found->second->running()) return false;
  exchanges_.erase(found);
  return true;
}

// Programs free an endpoint right after their last send, which on a fast device has left by then. A full
// socket, or a software device on a loaded machine, needs time.
bool DatagramPeers::quiesce() noexcept {
  constexpr std::chrono::seconds kLongestLinger{2};
  if (!linger_end_) linger_end_ = ia::Clock::now() + kLongestLinger;
  return (sends_.empty() || ia::Clock::now() >= *linger_end_) && datagrams_->quiesce();
}

}  // namespace redat::cm
