// A TCP connection: frames on a byte stream.
#include <cerrno>

#include "ia/emulation/framed_link.h"
#include "ia/error.h"
#include "ia/tcp/burst_policy.h"
#include "ia/tcp/keepalive.h"
#include "ia/tcp/multipath.h"
#include "ia/tcp/transport.h"

namespace redat::ia::tcp {
namespace {

using emulation::Cursor;
using emulation::Sink;

// From this size on, a payload goes straight between the socket and the application's memory.
constexpr std::uint32_t kUncopiedFrom = 16 << 10;
constexpr std::size_t kMostCoalesced = 48 << 10;

class TcpLink final : public emulation::FramedLink<TcpLink> {
 public:
  static constexpr emulation::MediumLimits kLimits{
      .payload = kTurnBytes, .accepted_payload = 1 << 20, .ack_every = 32, .ack_bytes = 512 << 10};

  TcpLink(Common& common, LinkOwner& owner, WorkOwner& work)
      : FramedLink(*this, common.host, owner, work, Cost::system_call), common_(common) {}

  void request_posted(const Work& work) override {
    // A turn is due, and all that this call could send belongs to earlier requests.
    if (backlogged() && protocol_.has_queue()) return;
    const bool answered =
        std::exchange(taken_at_post_, protocol_.requests_taken()) != protocol_.requests_taken();
    coalescing_ = bursts_.on_post(Clock::now(), answered);
    if (!(work.op == Op::send ? protocol_.send_whole<Op::send>(*this, work)
                              : work.op == Op::write && protocol_.send_whole<Op::write>(*this, work)))
      protocol_.transmit();
    coalescing_ = false;
    if (output_.empty()) bursts_.on_sent(Clock::now());
  }

  Fd offer() override {
    framed_ = true;
    return {};
  }
  void join(Fd) override { framed_ = true; }

  // Changing the events also reports the socket afresh, with any frames that came with the handshake.
  void open() {
    watch_.start(stream_.fd(), emulation::kInputEdges | EPOLLOUT,
                 [this](std::uint32_t events) { return on_ready(events); });
    multipath_ = common_.has_multipath && is_multipath(stream_);
    if (!multipath_) return;
    if (!info().remote.is_loopback()) enable_keepalive(stream_.fd(), common_.keepalive, true);
    check_later();
  }

  void shut(const wire::Frame& bye) {
    if (!framed_ || ended_) return;
    watch_.stop();
    try {
      std::memcpy(output_.append(sizeof bye), &bye, sizeof bye);
      output_.send(stream_);
    } catch (const std::bad_alloc&) {
      return;  // the peer sees a broken connection
    }
    common_.lingering.adopt(stream_, output_, !info().remote.is_loopback());
  }

  bool on_ready(std::uint32_t events) {
    hung_up_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    just_armed_ = false;
    drained_ &= events == EPOLLOUT;
    writable_ |= (events & EPOLLOUT) != 0;
    if (backlogged()) return true;
    const bool has_input = !unread_.empty() || stream_.has_input();
    if (events == EPOLLOUT && !has_input && !output_.blocked() && !protocol_.has_output()) return false;
    const bool found = poll();
    if (found && protocol_.is_open()) activate();
    return found;
  }

  // A socket that has been drained reports its next input, so the poll that follows need not read it.
  void arm() override { just_armed_ = true; }

  bool take_turn() {
    drained_ &= std::exchange(just_armed_, false);
    bool found = protocol_.receive(INT32_MAX);
    if (hung_up_ && protocol_.stalled()) {
      protocol_.stop_stalling();
      found |= protocol_.receive(INT32_MAX);
    }
    if (!protocol_.is_open()) return true;
    if (ended_) return !end_without_bye();
    keep_unread();

    if (output_.blocked() && std::exchange(writable_, false)) {
      const std::size_t before = output_.size();
      send_output();
      found |= output_.size() != before;
    }
    found |= protocol_.respond();
    if (found && protocol_.is_open()) push();
    return found;
  }

  bool end_without_bye() {
    const int error = read_error_ != 0 ? read_error_ : output_.error();
    if (error == 0 || error == ECONNRESET || error == EPIPE) {
      return protocol_.fail(ECONNRESET, "the peer's process died, or exited without disconnecting");
    }
    if (error == EBADMSG) return protocol_.fail(error, emulation::kBadRecord);
    if (error == EPROTO) return protocol_.violation("a TLS record that is not data");
    if (error == ENOMEM) return protocol_.fail(error, "out of memory");
    return protocol_.fail(error, "the peer's host stopped answering: " + errno_text(error));
  }

  bool put(const wire::Head& head, Cursor& payload, std::uint32_t size) {
    if (output_.blocked()) return false;
    const std::size_t head_size = wire::head_size(head.frame);
    const bool copied = size < kUncopiedFrom;
    std::byte* const frame = output_.append(head_size + (copied ? size : 0));
    std::memcpy(frame, &head, head_size);
    if (copied) payload.gather(frame + head_size, size);
    if (!copied || output_.size() >= kMostCoalesced) send_output(payload, copied ? 0 : size);
    return true;
  }

  std::byte* reserve(std::size_t size) {
    if (output_.blocked() || size >= kUncopiedFrom || !output_.has_room(size)) return nullptr;
    return output_.append(size);
  }
  static void expect_more() {}
  void commit() { output_.size() >= kMostCoalesced ? send_output() : push(); }

  void push() {
    if (!holds_output()) return;
    if (!coalescing_) {
      if (held_) bursts_.on_released(Clock::now());
      return send_output();
    }
    held_ = true;
    protocol_.restart_idle_count();
    defer();
  }

  bool holds_output() const { return !output_.empty() && !output_.blocked(); }

  void send_output() {
    Cursor none;
    send_output(none, 0);
  }

  void send_output(Cursor& payload, std::size_t size) {
    writable_ = held_ = false;
    output_.send(stream_, payload, size);
    if (!timer_.running()) check_later();
  }

  // Runs while there is traffic.
  void check_later() noexcept {
    try {
      timer_.start(DeliveryCheck::interval(common_.keepalive), [this] { check_delivery(); });
    } catch (const std::bad_alloc&) {
      // The link goes on, and its next send tries again.
    }
  }

  void check_delivery() {
    const auto verdict = delivery_.run(stream_, common_.keepalive, multipath_, owner_);
    if (verdict == DeliveryCheck::Verdict::host_gone) {
      ended_ = true;
      protocol_.fail(ETIMEDOUT, "the peer's host has not answered within the keepalive time");
      return;
    }
    if (verdict == DeliveryCheck::Verdict::under_way) check_later();
    if (verdict == DeliveryCheck::Verdict::under_way && (!multipath_ || stream_.unacknowledged() > 0)) return;
    output_.shrink();
    if (tls::Records* const records = stream_.records()) records->shrink();
  }

  Bytes window(std::size_t size) {
    while (unread_.size() < size) {
      const std::span<std::byte> inbox = engine().scratch();
      if (drained_) return {};
      const std::size_t kept = unread_.size();
      if (kept > 0) std::memmove(inbox.data(), unread_.data(), kept);
      // After a large payload another is likely, and it should not come through the inbox.
      const std::size_t room = large_payloads_ ? kUncopiedFrom / 2 : inbox.size() - kept;
      const std::size_t count = count_read(stream_.receive(inbox.subspan(kept, room)), room);
      unread_ = inbox.first(kept + count);
      in_inbox_ = true;
      if (count > 0) large_payloads_ = false;
    }
    return unread_;
  }

  std::uint32_t receive_into(Sink& sink, std::uint32_t size) {
    if (size < kUncopiedFrom || !unread_.empty() || drained_) return 0;
    emulation::IoVector vector;
    sink.describe(vector, size);
    vector.add(engine().scratch().data(), sizeof(wire::Head));
    const std::size_t count = count_read(stream_.receive(vector.used()), size + sizeof(wire::Head));
    const auto placed = static_cast<std::uint32_t>(std::min<std::size_t>(count, size));
    sink.filled(placed);
    unread_ = engine().scratch().first(count - placed);
    in_inbox_ = large_payloads_ = true;
    return placed;
  }

  // A short read has emptied the socket, unless its end is still to be read.
  std::size_t count_read(emulation::Stream::Result result, std::size_t asked) {
    drained_ = result.bytes == 0 || (result.bytes < asked && !hung_up_);
    if (result.bytes == 0 && !result.would_block()) {
      ended_ = true;
      read_error_ = result.error;
    }
    return result.bytes;
  }

  void keep_unread() {
    if (unread_.empty()) {
      if (kept_.capacity() > sizeof(wire::Head)) kept_ = std::vector<std::byte>();
    } else if (in_inbox_) {
      kept_.assign(unread_.begin(), unread_.end());
      unread_ = kept_;
    }
    in_inbox_ = false;
  }

  void consume(std::size_t size) { unread_ = unread_.subspan(size); }
  void consume_frame(std::size_t size, const wire::Frame&) { consume(size); }

 private:
  Common& common_;
  Output output_;
  Bytes unread_;  // in the inbox, which is the engine's scratch memory, during a turn, and in kept_ between
                  // turns
  std::vector<std::byte> kept_;
  int read_error_ = 0;
  bool in_inbox_ = false;
  bool drained_ = false;
  bool just_armed_ = false;
  bool large_payloads_ = false;
  bool writable_ = false;
  bool hung_up_ = false;
  bool ended_ = false;   // nothing more will arrive
  bool framed_ = false;  // the peer expects frames from us
  bool coalescing_ = false;
  bool multipath_ = false;
  bool held_ = false;  // the output has a post that was coalesced
  std::uint32_t taken_at_post_ = 0;
  BurstPolicy bursts_;
  DeliveryCheck delivery_;
};

}  // namespace

std::unique_ptr<emulation::SocketLink> make_link(Common& common, LinkOwner& owner, WorkOwner& work) {
  return std::make_unique<TcpLink>(common, owner, work);
}

}  // namespace redat::ia::tcp
