#include "tools/datperf/pair_probe.h"

#include <cmath>
#include <limits>
#include <random>
#include <sstream>
#include <thread>

#include "tools/common/stopwatch.h"

namespace redat::datperf {
namespace {

// The buffer holds the small messages, out and in; then the source of the writes, and their target.
constexpr size_t kSmallIn = 64;
constexpr size_t kSource = 4096;
// A message's length is its meaning.
constexpr size_t kPing = 8;
constexpr size_t kYourTurn = 1;

constexpr size_t kFewestPings = 16;
constexpr size_t kWidestWindow = 16;
constexpr size_t kReceives = 4;
constexpr size_t kBacklog = 16;
constexpr uint64_t kReceiveCookie = 1;

std::string ticket(uint32_t nonce, size_t step) {
  return std::to_string(nonce) + ',' + std::to_string(step) + ';';
}

}  // namespace

// Its EVDs are its own, so that nothing of a failed pair reaches the next.
class PairProbe::Connection {
 public:
  Connection(const PairProbe& probe, const ProbeCard& peer, Wait wait)
      : probe_(probe),
        peer_(peer),
        wait_(wait),
        events_(probe.adapter_, 4, DAT_EVD_CONNECTION_FLAG),
        transfers_(probe.adapter_, kReceives + kWidestWindow + 1, DAT_EVD_DTO_FLAG),
        endpoint_(probe.adapter_, transfers_, transfers_, events_,
                  {.receives = kReceives, .requests = kWidestWindow}) {
    for (size_t posted = 0; posted < kReceives; ++posted) post_receive();
  }

  Reading lead(size_t step) {
    endpoint_.connect(peer_.rank.address, peer_.rank.qualifier, timeout(), ticket(peer_.rank.nonce, step));
    await_connection();
    Reading reading{.latency_us = ping(), .mib_per_second = stream()};
    send(kYourTurn);
    receive(peers_turn());
    // The peer closes, so that its last send has completed by then.
    DAT_EVENT event;
    events_.wait(event, timeout());
    return reading;
  }

  Reading follow(size_t step) {
    accept(step);
    await_connection();
    while (receive(peers_turn()) == kPing) send(kPing);
    Reading reading{.mib_per_second = stream()};
    send(kYourTurn);
    drain();
    endpoint_.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    return reading;
  }

 private:
  using Seconds = std::chrono::duration<double>;

  std::chrono::seconds timeout() const { return probe_.shape_.timeout; }
  // Nothing completes here while the peer streams: a first write, the timed ones, and those then in flight.
  Seconds peers_turn() const { return 2 * (timeout() + Seconds(probe_.shape_.seconds)); }

  DAT_EVENT next(const tools::Evd& evd, Wait wait, Seconds limit, const char* silence) const {
    DAT_EVENT event;
    for (tools::Stopwatch waited;;) {
      if (wait == Wait::block && evd.wait(event, std::chrono::milliseconds(200))) return event;
      for (int polls = 0; wait == Wait::poll && polls < 256; ++polls) {
        if (evd.dequeue(event)) return event;
      }
      const auto elapsed = waited.elapsed();
      if (elapsed > limit)
        throw LinkError(silence + (" for " + std::to_string(std::lround(limit.count())) + " s"));
      // This thread may be holding the very CPU that its peer needs.
      if (elapsed > std::chrono::microseconds(100)) std::this_thread::yield();
    }
  }

  void accept(size_t step) const {
    for (;;) {
      DAT_CR_HANDLE request = next(probe_.requests_, Wait::block, timeout(), "no request came")
                                  .event_data.cr_arrival_event_data.cr_handle;
      if (tools::private_data(request).starts_with(ticket(probe_.nonce_, step)))
        return endpoint_.accept(request);
      dat_cr_reject(request, 0, nullptr);  // a stray, or one that came too late for its step
    }
  }

  void await_connection() const {
    // Longer than the connect's own deadline, whose event says more.
    const DAT_EVENT event = next(events_, Wait::block, 2 * timeout(), "the connection was pending");
    if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) throw LinkError(tools::explain_ending(event));
  }

  void post_receive() const {
    DAT_LMR_TRIPLET local = probe_.region_.local(kSmallIn, kPing);
    endpoint_.post_recv(local, kReceiveCookie);
  }

  void reap(Seconds limit) {
    const DAT_EVENT event = next(transfers_, wait_, limit, "nothing completed");
    const DAT_DTO_COMPLETION_EVENT_DATA& completion = event.event_data.dto_completion_event_data;
    if (completion.status != DAT_DTO_SUCCESS) {
      DAT_EVENT ending;
      if (events_.wait(ending, LinkError::kPeerLag)) throw LinkError(tools::explain_ending(ending));
      throw_transfer_error(event);
    }
    if (completion.user_cookie.as_64 == kReceiveCookie) {
      received_ = completion.transfered_length;
    } else {
      --in_flight_;
    }
  }

  void drain() {
    while (in_flight_ != 0) reap(timeout());
  }

  void send(size_t length) {
    while (in_flight_ == kWidestWindow) reap(timeout());
    DAT_LMR_TRIPLET local = probe_.region_.local(0, length);
    endpoint_.post_send(local, 0);
    ++in_flight_;
    if (std::exchange(owes_receive_, false)) post_receive();
  }

  // The length of the next message. The sides take turns, so at most one waits.
  size_t receive(Seconds limit) {
    while (received_ == 0) reap(limit);
    owes_receive_ = true;
    return std::exchange(received_, 0);
  }

  void write() {
    const uint64_t bytes = probe_.shape_.bytes;
    DAT_LMR_TRIPLET local = probe_.region_.local(kSource, bytes);
    endpoint_.post_write(local, {peer_.address, static_cast<DAT_SEG_LENGTH>(bytes), peer_.context}, 0);
    ++in_flight_;
  }

  // Half the shortest round trip: other work on either host only ever lengthens one.
  double ping() {
    double shortest = std::numeric_limits<double>::infinity();
    const Clock::time_point start = Clock::now();
    Clock::time_point before = start;
    for (size_t pings = 0; pings < kFewestPings || seconds_between(start, before) < probe_.shape_.seconds;
         ++pings) {
      send(kPing);
      receive(timeout());
      const Clock::time_point now = Clock::now();
      shortest = std::min(shortest, seconds_between(std::exchange(before, now), now));
    }
    return shortest * 1e6 / 2;
  }

  // The window widens by one with each completion, so that a slow link is not left with a long queue.
  double stream() {
    write();  // untimed: it opens the congestion window, and uses up a shaper's burst
    drain();
    const Clock::time_point start = Clock::now();
    size_t posted = 0;
    do {
      for (const size_t window = std::min(posted - in_flight_ + 1, kWidestWindow); in_flight_ < window;
           ++posted)
        write();
      reap(timeout());
    } while (seconds_between(start, Clock::now()) < probe_.shape_.seconds);
    drain();
    return static_cast<double>(posted) * static_cast<double>(probe_.shape_.bytes) / (1 << 20) /
           seconds_between(start, Clock::now());
  }

  const PairProbe& probe_;
  const ProbeCard& peer_;
  const Wait wait_;
  const tools::Evd events_;
  const tools::Evd transfers_;
  const tools::Endpoint endpoint_;
  size_t in_flight_ = 0;
  size_t received_ = 0;
  bool owes_receive_ = false;  // It is posted after the next send, while that is on its way.
};

std::string ProbeCard::encode() const {
  return std::to_string(address) + ',' + std::to_string(context) + ',' + std::to_string(cpus) + ',' +
         rank.encode();
}

ProbeCard ProbeCard::decode(const std::string& text) {
  ProbeCard card;
  std::istringstream fields(text);
  char comma = 0;
  std::string rest;
  fields >> card.address >> comma >> card.context >> comma >> card.cpus >> comma >> rest;
  card.rank = RankCard::decode(rest);
  return card;
}

PairProbe::PairProbe(const std::string& adapter, const Shape& shape)
    : shape_(shape),
      nonce_(std::random_device()()),
      adapter_(adapter),
      memory_(heap_memory(kSource + 2 * shape.bytes)),
      region_(adapter_, memory_.get(), kSource + 2 * shape.bytes),
      requests_(adapter_, kBacklog, DAT_EVD_CR_FLAG),
      listener_(adapter_, requests_) {}

ProbeCard PairProbe::card() const {
  const DAT_RMR_TRIPLET target = region_.remote(kSource + shape_.bytes, 0);
  return {target.virtual_address,
          target.rmr_context,
          std::thread::hardware_concurrency(),
          {adapter_.address(), listener_.qualifier(), nonce_}};
}

Reading PairProbe::measure(const ProbeCard& peer, bool dials, size_t step, Wait wait) const {
  peer.rank.check_reach(adapter_);
  Connection connection(*this, peer, wait);
  try {
    return dials ? connection.lead(step) : connection.follow(step);
  } catch (const std::runtime_error& error) {
    return {.failure = error.what()};
  }
}

}  // namespace redat::datperf
