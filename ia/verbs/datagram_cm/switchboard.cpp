#include "ia/verbs/datagram_cm/switchboard.h"

#include <algorithm>
#include <string_view>

#include "ia/os/error.h"
#include "ia/verbs/datagram_cm/address.h"

namespace redat::ia::verbs::stock {
namespace {

// A stock process counts its ids from 1, so the next one with its queue pair's number sends the same ones.
// Ours have this bit and a random start.
constexpr std::uint32_t kLastingId = 1U << 30;
constexpr Clock::time_point kNever = Clock::time_point::max();

bool carries_data(Step step) { return step <= Step::reject; }

Record sender_of(const Header& header) {
  return {
      .lid = header.from.lid, .queue_pair = header.from_manager, .gid = header.from.gid, .type = IBV_QPT_UD};
}

std::size_t digest_of(const Header& request, Bytes data) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(data.data()), data.size()}) ^
         request.from.queue_pair;
}

}  // namespace

enum class Switchboard::State : std::uint8_t {
  requesting,
  offered,
  accepting,
  connected,
  disconnecting,
  ended
};

struct Switchboard::Exchange {
  bool is_datagram() const { return header.from.is_datagram(); }
  bool has_other_peer(const Header& heard) const {
    return header.to_id != 0 && header.to_id != heard.from_id;
  }

  Key key;
  Record peer;  // its manager
  State state;
  std::multimap<Clock::time_point, Exchange*>::iterator due;
  Header header{};  // of what we send
  std::vector<std::byte> private_data{};
  Handle* handle = nullptr;  // null once the call has been destroyed
  CallOwner* owner = nullptr;
  bool active = false;
  bool confirmed = false;  // by us
  bool rejected = false;   // by us
  int path_error = 0;
  int sends = 0;
  Clock::time_point first_sent{};
  std::size_t request_digest = 0;
};

class Switchboard::Handle final : public Call {
 public:
  Handle() = default;
  ~Handle() override {
    if (exchange_ != nullptr) board_->hang_up(*exchange_);
  }

  void hold(Switchboard& board, Exchange& exchange) noexcept {
    board_ = &board;
    exchange_ = &exchange;
    exchange.handle = this;
    local = address_of(board.network_.own_manager(), exchange.header.from_port);
    remote = address_of(exchange.peer, exchange.header.to_port);
  }

  void confirm() noexcept override {
    exchange_->confirmed = true;
    board_->enter(*exchange_, State::connected);
    board_->say(*exchange_, Step::ready);
  }

  void accept(CallOwner& owner, const Offer& own, Bytes private_data) override {
    exchange_->private_data.assign(private_data.begin(), private_data.end());
    exchange_->header.set(own);
    exchange_->owner = &owner;
    board_->start_repeating(*exchange_, State::accepting);
  }

  void reject(Bytes private_data) override {
    exchange_->private_data.assign(private_data.begin(), private_data.end());
    exchange_->rejected = true;
    board_->enter(*exchange_, State::ended);
    board_->say(*exchange_, Step::reject);
  }

  void on_early_data() noexcept override {
    if (exchange_->state == State::accepting) board_->enter(*exchange_, State::connected);
  }

 private:
  Switchboard* board_ = nullptr;
  Exchange* exchange_ = nullptr;
};

Switchboard::Switchboard(Network& network, const Timing& timing, std::uint32_t seed)
    : network_(network), timing_(timing), last_id_(seed) {}

Switchboard::~Switchboard() = default;

Switchboard::Key Switchboard::key_of(const Record& manager, std::uint16_t its_port, std::uint16_t own_port,
                                     std::uint32_t request_id) {
  return {manager.lid, manager.lid != 0 ? Gid{} : manager.gid, manager.queue_pair, its_port, own_port,
          request_id};
}

std::unique_ptr<Listener> Switchboard::listen(std::uint16_t port, const Raise& raise) {
  struct Entry final : Listener {
    ~Entry() override {
      if (all != nullptr) all->erase(port);
    }
    std::map<std::uint16_t, Raise>* all = nullptr;
    std::uint16_t port = 0;
  };
  if (port == 0) fail(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE, "the qualifier's low 16 bits are 0");
  auto entry = std::make_unique<Entry>();
  if (!listeners_.try_emplace(port, raise).second)
    fail(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE, "the adapter already listens on port " + std::to_string(port));
  entry->all = &listeners_;
  entry->port = port;
  return entry;
}

std::uint32_t Switchboard::next_id() {
  do last_id_ = (last_id_ + 1) % kLastingId | kLastingId;
  while (exchanges_.contains(last_id_));
  return last_id_;
}

Switchboard::Exchange& Switchboard::add(std::uint32_t id, const Key& key, const Record& peer, State state) {
  Exchange& exchange =
      *exchanges_.emplace(id, std::make_unique<Exchange>(Exchange{key, peer, state, due_.end()}))
           .first->second;
  exchange.header.from_id = id;
  try {
    exchange.due = due_.emplace_hint(due_.end(), kNever, &exchange);
    by_key_[key] = &exchange;
  } catch (const std::bad_alloc&) {
    forget(exchange);
    throw;
  }
  return exchange;
}

void Switchboard::forget(Exchange& exchange) noexcept {
  if (const auto entry = by_key_.find(exchange.key); entry != by_key_.end() && entry->second == &exchange)
    by_key_.erase(entry);
  if (exchange.due != due_.end()) due_.erase(exchange.due);
  exchanges_.erase(exchange.header.from_id);
}

// A stock peer tells calls apart by their two ports, so ours must differ from our listeners' and our other
// calls' to that peer.
std::unique_ptr<Call> Switchboard::dial(CallOwner& owner, const Address& remote, const Offer& own,
                                        Bytes private_data) {
  const Record peer = manager_at(remote);
  auto handle = std::make_unique<Handle>();
  std::vector<std::byte> data(private_data.begin(), private_data.end());
  for (unsigned tried = 0; tried <= UINT16_MAX; ++tried) {
    const std::uint32_t id = next_id();
    const auto port = static_cast<std::uint16_t>(id);
    const Key key = key_of(peer, remote.port(), port, 0);
    const auto other = by_key_.find(key);
    if (port == 0 || listeners_.contains(port) ||
        (other != by_key_.end() && other->second->state != State::ended))
      continue;
    Exchange& exchange = add(id, key, peer, State::requesting);
    exchange.active = true;
    exchange.owner = &owner;
    exchange.private_data = std::move(data);
    Header& header = exchange.header;
    header.from_port = port;
    header.to_port = remote.port();
    header.from_manager = network_.own_manager().queue_pair;
    header.to_manager = peer.queue_pair;
    header.set(own);
    header.to = peer;
    header.to.queue_pair = 0;
    handle->hold(*this, exchange);
    start_repeating(exchange, State::requesting);
    return handle;
  }
  fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP,
       "every port is taken by a connection to " + describe(peer));
}

void Switchboard::receive(Bytes datagram) {
  const auto header = Header::at_front_of(datagram);
  if (!header || header->version < kOldestVersion || header->version > kVersion ||
      header->to_manager != network_.own_manager().queue_pair ||
      !Offer{sender_of(*header)}.names_queue_pair())
    return;
  // A stock sender leaves a stale length in a message that has no data.
  Bytes data = datagram.subspan(sizeof *header);
  data = data.first(std::min({data.size(), std::size_t{header->data_size}, kOldestRoom}));
  const Step step = header->step();
  if (step == Step::request) return on_request(*header, data);

  Exchange* const exchange = find(*header);
  if (exchange == nullptr) {
    if (step == Step::reply) refuse(*header);  // the requester has given up
  } else if (step == Step::reply || step == Step::reject || step == Step::refuse) {
    on_answer(*exchange, *header, data);
  } else if (step == Step::disconnect) {
    on_disconnect(*exchange, *header);
  } else if (step == Step::ready && exchange->state == State::accepting) {
    enter(*exchange, State::connected);
    exchange->owner->on_ready();
  } else if (step == Step::disconnected && exchange->state == State::disconnecting) {
    enter(*exchange, State::ended);
  }
}

// Only the answer that nothing listens comes without our id.
Switchboard::Exchange* Switchboard::find(const Header& header) {
  const Key key = key_of(sender_of(header), header.from_port, header.to_port, 0);
  if (header.to_id == 0) {
    const auto found = by_key_.find(key);
    const bool fits =
        found != by_key_.end() && found->second->state == State::requesting && header.step() != Step::reply;
    return fits ? found->second : nullptr;
  }
  const auto found = exchanges_.find(header.to_id);
  if (found == exchanges_.end()) return nullptr;
  Exchange& exchange = *found->second;
  const bool fits = key == key_of(exchange.peer, exchange.header.to_port, exchange.header.from_port, 0);
  return fits && !exchange.has_other_peer(header) ? &exchange : nullptr;
}

void Switchboard::on_request(const Header& header, Bytes private_data) {
  if (!header.offer().names_queue_pair() || header.from_id == 0) return;
  const Record peer = sender_of(header);
  const Key key = key_of(peer, header.from_port, header.to_port, header.from_id);
  const std::size_t digest = digest_of(header, private_data);
  if (const auto found = by_key_.find(key);
      found != by_key_.end() && found->second->request_digest == digest) {
    Exchange& known = *found->second;
    if (known.state == State::offered) return;
    if (known.state == State::accepting) return void(say(known, Step::reply));
    if (header.repeats != 0 || header.from_id >= kLastingId) {
      if (known.state != State::connected) say(known, known.rejected ? Step::reject : Step::refuse);
      return;
    }
  }
  const auto listener = listeners_.find(header.to_port);
  if (listener == listeners_.end()) return refuse(header);

  auto handle = std::make_unique<Handle>();
  const std::uint32_t id = next_id();
  Exchange& exchange = add(id, key, peer, State::offered);
  exchange.header = answer_to(header);
  exchange.header.from_id = id;
  exchange.request_digest = digest;
  handle->hold(*this, exchange);
  listener->second(std::move(handle), header.offer(), private_data);
}

void Switchboard::on_answer(Exchange& exchange, const Header& header, Bytes private_data) {
  const Step step = header.step();
  if (exchange.state == State::requesting) {
    if (step == Step::reject) return end(exchange, rejected_by(exchange.handle->remote, private_data));
    if (step == Step::refuse && header.from_id == 0) {
      return end(exchange, {EndReason::no_listener, 0,
                            "nothing listens on port " + std::to_string(header.from_port) + " of " +
                                describe(exchange.peer)});
    }
    if (step == Step::refuse) {
      return end(exchange, {EndReason::refused, 0,
                            describe(exchange.peer) +
                                " refused the request: its request queue is full, or it gave up"});
    }
    exchange.peer = sender_of(header);
    exchange.header.to_id = header.from_id;
    exchange.header.to = header.from;
    exchange.handle->hold(*this, exchange);
    return exchange.owner->on_reply(header.offer(), private_data);
  }
  if (step == Step::reply && exchange.confirmed) {
    say(exchange, Step::ready);
    if (exchange.state != State::connected && !exchange.is_datagram()) say(exchange, Step::disconnect);
  } else if (step == Step::refuse && exchange.state == State::accepting) {
    end(exchange, {EndReason::refused, 0, "the peer abandoned the handshake"});
  } else if (step == Step::refuse && exchange.state == State::connected) {
    end(exchange, {EndReason::peer_closed, 0, {}});
  }
}

void Switchboard::on_disconnect(Exchange& exchange, const Header& header) {
  const State was = exchange.state;
  if (was == State::offered) return;
  if (was == State::requesting) exchange.header.to_id = header.from_id;
  say(exchange, Step::disconnected);
  if (was == State::requesting)
    return end(exchange, {EndReason::refused, 0, "the peer left right after accepting"});
  if (was != State::ended) end(exchange, {EndReason::peer_closed, 0, {}});
}

void Switchboard::on_time() {
  while (!due_.empty() && due_.begin()->first <= network_.now()) on_due(*due_.begin()->second);
  if (!due_.empty() && due_.begin()->first != kNever) network_.wake_at(due_.begin()->first);
}

void Switchboard::on_due(Exchange& exchange) {
  if (exchange.state == State::ended) return forget(exchange);
  if (exchange.state == State::disconnecting || (exchange.sends < timing_.sends && exchange.path_error == 0))
    return repeat(exchange);
  // Every "ready" may have been lost.
  if (exchange.state == State::accepting && !exchange.is_datagram() && exchange.path_error == 0)
    say(exchange, Step::disconnect);
  const int error = exchange.path_error != 0 ? exchange.path_error : ETIMEDOUT;
  try {
    end(exchange, {EndReason::unreachable, error,
                   "there is no answer from " + describe(exchange.peer) + ": " + errno_text(error)});
  } catch (const std::bad_alloc&) {
    end(exchange, out_of_memory());
  }
}

void Switchboard::hang_up(Exchange& exchange) noexcept {
  exchange.handle = nullptr;
  exchange.owner = nullptr;
  if (exchange.active && !exchange.confirmed) {
    if (exchange.state == State::requesting && exchange.header.to_id != 0) say(exchange, Step::refuse);
    return forget(exchange);
  }
  if (exchange.state == State::offered) say(exchange, Step::refuse);
  const bool is_open = exchange.state == State::accepting || exchange.state == State::connected;
  is_open && !exchange.is_datagram() ? start_repeating(exchange, State::disconnecting)
                                     : enter(exchange, State::ended);
}

// With no id of ours, and no queue pair. A stock requester takes the type for that of its own endpoint.
Header Switchboard::answer_to(const Header& header) const {
  Header answer;
  answer.from_port = header.to_port;
  answer.to_port = header.from_port;
  answer.to_port_high = header.version > kOldestVersion ? header.from_port_high : 0;
  answer.from_manager = header.to_manager;
  answer.to_manager = header.from_manager;
  answer.to_id = header.from_id;
  answer.from = network_.own_manager();
  answer.from.queue_pair = 0;
  answer.from.type = header.from.type;
  answer.to = header.from;
  return answer;
}

void Switchboard::refuse(const Header& header) noexcept {
  Header answer = answer_to(header);
  answer.from_id = header.to_id;
  answer.set(Step::refuse, 0);
  network_.send(sender_of(header), std::as_bytes(std::span(&answer, 1)));
}

int Switchboard::say(Exchange& exchange, Step step) noexcept {
  const Bytes data = carries_data(step) ? Bytes(exchange.private_data) : Bytes();
  exchange.header.set(step, data.size());
  Buffer buffer;
  buffer.append_struct(exchange.header);
  buffer.append(data);
  return network_.send(exchange.peer, buffer.bytes());
}

void Switchboard::start_repeating(Exchange& exchange, State state) noexcept {
  enter(exchange, state);
  exchange.sends = 0;
  exchange.first_sent = network_.now();
  repeat(exchange);
}

void Switchboard::repeat(Exchange& exchange) noexcept {
  constexpr int kMostDoublings = 16;
  const int earlier = exchange.sends++;
  exchange.header.repeats = static_cast<std::uint8_t>(std::min(earlier, UINT8_MAX));
  if (exchange.state == State::disconnecting) {
    say(exchange, Step::disconnect);
    if (earlier >= timing_.disconnect_repeats) return enter(exchange, State::ended);
    return set_due(exchange, network_.now() + timing_.for_disconnect);
  }
  const bool requests = exchange.state == State::requesting;
  exchange.path_error = say(exchange, requests ? Step::request : Step::reply);
  const auto first_wait = requests ? timing_.for_reply : timing_.for_ready;
  // After a stop, such as under a debugger, the sends that were missed are not made up all at once.
  const Clock::time_point next =
      std::max(exchange.first_sent + first_wait * (1 << std::min(earlier, kMostDoublings)),
               network_.now() + first_wait / 2);
  set_due(exchange, exchange.path_error != 0 ? network_.now() : next);
}

void Switchboard::enter(Exchange& exchange, State state) noexcept {
  if (exchange.state == State::disconnecting) --disconnecting_;
  if (state == State::disconnecting) ++disconnecting_;
  exchange.state = state;
  set_due(exchange,
          state == State::ended && exchange.handle == nullptr ? network_.now() + timing_.memory : kNever);
}

void Switchboard::end(Exchange& exchange, const Ending& ending) {
  enter(exchange, State::ended);
  if (CallOwner* const owner = std::exchange(exchange.owner, nullptr)) owner->on_ended(ending);
}

void Switchboard::set_due(Exchange& exchange, Clock::time_point when) noexcept {
  if (exchange.due->first == when) return;
  auto node = due_.extract(exchange.due);
  node.key() = when;
  exchange.due = due_.insert(std::move(node));
  if (exchange.due == due_.begin() && when != kNever) network_.wake_at(when);
}

}  // namespace redat::ia::verbs::stock
