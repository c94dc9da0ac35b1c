// A TCP connection: frames on a byte stream.
#include <cerrno>

#include "ia/os/error.h"
#include "ia/os/survive.h"
#include "ia/soft/protocol/framed_link.h"
#include "ia/soft/tcp/burst_policy.h"
#include "ia/soft/tcp/keepalive.h"
#include "ia/soft/tcp/multipath.h"
#include "ia/soft/tcp/transport.h"

namespace redat::ia::tcp {
namespace {

// From this size on, a payload goes straight between the socket and the application's memory.
constexpr std::uint32_t kUncopiedFrom = 16 << 10;
// But in a burst a copy costs less than a system call, up to this size.
constexpr std::uint32_t kLargestHeld = 64 << 10;
constexpr std::size_t kMostCoalesced = 192 << 10;

class TcpLink final : public soft::FramedLink {
 public:
  TcpLink(Common& common, LinkOwner& owner, WorkOwner& work)
      : FramedLink(common.host, owner, work, Cost::system_call, kTurnBytes), common_(common) {}

  void request_posted(const Work& work) override {
    const bool answered = std::exchange(placed_at_post_, protocol_.placed()) != protocol_.placed();
    if (answered) bursts_.on_reply();
    coalescing_ = !answered && bursts_.on_post(Clock::now());
    const bool queued =
        protocol_.send_whole(work, [this](const auto& head, const std::byte* payload, std::uint32_t size) {
          if (output_.blocked() || size >= kUncopiedFrom || !output_.has_room(sizeof head + size))
            return false;
          std::byte* const frame = output_.append(sizeof head + size);
          soft::store(frame, head);
          announced_ = soft::load<wire::Frame>(frame).receives;
          soft::copy_bytes(frame + sizeof head, payload, size);
          return true;
        });
    queued ? push() : send_request();
    coalescing_ = false;
    const std::uint32_t length = work.length;
    if (output_.empty() || length >= 1024) bursts_.on_sent(Clock::now());
    // A burst of large posts can last several ticks. Take a turn, or the background thread would think that
    // polling had stopped. The turn may destroy this link, so it comes last.
    if (length >= kLargestHeld && work_.requests.size() > 1 && engine().polling()) engine().take_turn();
  }

 private:
  enum class Input : std::uint8_t {
    flowing,
    ending,  // the peer has closed, so a short read does not mean that the socket has no more to tell
    ended,
  };

  Fd offer() override {
    expects_frames_ = true;
    return {};
  }
  void join(Fd) override { expects_frames_ = true; }

  // Changing the events also reports the socket afresh, with any frames that came with the handshake.
  void open() override {
    marked_ = work_.requests.head();
    watch_.start(stream_.fd(), kInputEdges | EPOLLOUT,
                 [this](std::uint32_t events) { return on_ready(events); });
    multipath_ = common_.has_multipath && is_multipath(stream_);
    if (!multipath_) return;
    if (!info().remote.is_loopback()) enable_keepalive(stream_.fd(), common_.keepalive, true);
    check_later();
  }

  void shut(const wire::Frame& bye) noexcept override {
    if (!expects_frames_ || input_ == Input::ended || !stream_) return;  // a device may have taken it
    watch_.stop();
    // Without the memory for this, the peer sees a broken connection.
    if (!survive([&] { soft::store(output_.append(sizeof bye), bye); })) return;
    output_.send(stream_);
    common_.lingering.adopt(stream_, output_, !info().remote.is_loopback());
  }

  bool on_ready(std::uint32_t events) {
    if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0 && input_ == Input::flowing)
      input_ = Input::ending;
    writable_ |= (events & EPOLLOUT) != 0;
    return (events != EPOLLOUT || stream_.has_input() || output_.blocked()) && serve();
  }

  bool poll() override {
    return turn([this] {
      bool found = receive();
      if (!protocol_.is_open()) return true;
      if (output_.blocked() && std::exchange(writable_, false)) {
        const std::size_t before = output_.size();
        send_output();
        found |= output_.size() != before;
      }
      if (found || protocol_.has_output())
        found |= respond();  // only then, or each empty poll would defer the acknowledgement anew
      if (!found || !protocol_.is_open()) return found;
      push();
      leave_last_word();
      return true;
    });
  }

  // A new receive may place a held message, which the peer must be able to learn of.
  void receive_posted() override {
    FramedLink::receive_posted();
    if (protocol_.is_open()) survive([this] { leave_last_word(); });
  }

  // If a message has used a receive that was never announced, queues an acknowledgement, so that the peer's
  // read_by_peer() counts it should this process exit. With MSG_MORE the kernel sends it with the next frame,
  // or when the process ends, so it costs no packet.
  void leave_last_word() {
    if (static_cast<std::int16_t>(protocol_.receives_used() - announced_) <= 0) return;
    const wire::Frame ack = protocol_.ack();
    soft::store(output_.append(sizeof ack), ack);
    announced_ = ack.receives;
    if (!output_.blocked()) output_.send(stream_, MSG_MORE);
  }

  // Everything that is read goes to the protocol at once, and nothing is buffered here. The peer's
  // read_by_peer() relies on that.
  bool receive() {
    for (std::size_t total = 0; protocol_.is_open();) {
      const std::uint32_t direct = stream_.records() == nullptr ? protocol_.direct_size() : 0;
      const auto [result, may_have_more] =
          direct >= kUncopiedFrom ? receive_direct(direct) : receive_copied();
      if (result.bytes == 0 && !result.would_block()) on_end_of_input(result.error);
      total += result.bytes;
      if (result.bytes == 0 || (!may_have_more && input_ == Input::flowing)) return total != 0;
      if (total < kTurnBytes) continue;
      schedule();
      break;
    }
    return true;
  }

  soft::Stream::Delivered receive_copied() {
    return stream_.deliver(engine().scratch(), [this](Bytes bytes) { protocol_.take(bytes); });
  }

  soft::Stream::Delivered receive_direct(std::uint32_t size) {
    const std::span<std::byte> next_head = engine().scratch().first(sizeof(wire::Head));
    soft::IoVector vector;
    protocol_.describe_direct(vector);
    vector.add(next_head.data(), next_head.size());
    const soft::Stream::Result result = stream_.receive(vector.used());
    const auto placed = static_cast<std::uint32_t>(std::min<std::size_t>(result.bytes, size));
    if (placed != 0) protocol_.on_direct(placed);
    protocol_.take(next_head.first(result.bytes - placed));
    return {result, result.bytes == size + next_head.size()};
  }

  void on_end_of_input(int read_error) {
    input_ = Input::ended;
    const int error = read_error != 0 ? read_error : output_.error();
    if (error == 0 || error == ECONNRESET || error == EPIPE)
      return protocol_.on_peer_died(read_error == 0 ? read_by_peer() : work_.requests.head());
    if (error == EBADMSG) return protocol_.fail(error, soft::kBadRecord);
    if (error == EPROTO) return protocol_.violation("a TLS record that is not data");
    if (error == ENOMEM) return protocol_.fail(error, "out of memory");
    protocol_.fail(error, "the peer's host stopped answering: " + errno_text(error));
  }

  // The stream has ended without a bye. Returns the first request that is not known to have been placed. A
  // process that exits with input unread resets its connections. So after an orderly end, the peer has read
  // all that its kernel acknowledged, and has placed whatever it had announced receives for.
  std::uint32_t read_by_peer() {
    protocol_.settle();
    std::uint32_t end = work_.requests.head();
    // The kernel reports a reset only once, and may have given it to a send and not to the read.
    if (!protocol_.is_open() || output_.error() == ECONNRESET) return end;
    const std::uint64_t confirmed = output_.confirmed(stream_);
    const std::uint32_t limit = protocol_.first_without_receive();
    while (static_cast<std::int32_t>(marked_ - end) > 0 && static_cast<std::int32_t>(limit - end) > 0 &&
           work_.requests.at(end).sent_to <= confirmed)
      ++end;
    return end;
  }

  std::uint32_t largest_part(std::uint32_t) const override { return kTurnBytes; }

  bool put(const wire::Head& head, soft::Cursor& payload) override {
    if (output_.blocked()) return false;
    const std::size_t head_size = wire::head_size(head.frame), size = head.frame.size;
    const bool copied = size < kUncopiedFrom || (coalescing_ && size <= kLargestHeld);
    if (!copied) pad_before(head, payload.address());
    std::byte* const frame = output_.append(head_size + (copied ? size : 0));
    std::memcpy(frame, &head, head_size);
    announced_ = head.frame.receives;
    if (copied) payload.gather(frame + head_size, size);
    if (!copied || output_.size() >= kMostCoalesced) send_output(payload, copied ? 0 : size);
    return true;
  }

  // Avoids the slow case of soft::trails_closely in the kernel's copy, whose target often starts a page. It
  // shifts the payload by inserting acknowledgements, which only repeat the head's counts.
  void pad_before(const wire::Head& head, const std::byte* payload) {
    const wire::Frame filler{wire::Type::ack, 0, head.frame.receives, 0, head.frame.placed, 0};
    while (soft::trails_closely(payload, output_.size() + wire::head_size(head.frame)))
      soft::store(output_.append(sizeof filler), filler);
  }

  void push() override {
    if (output_.empty() || output_.blocked()) {
      mark_sent();
    } else if (coalescing_ && output_.size() < kMostCoalesced) {
      held_ = true;
      defer(Due::when_idle);
    } else {
      if (held_ && !coalescing_) bursts_.on_released(Clock::now());
      send_output();
      mark_sent();
    }
  }

  // Records, for read_by_peer(), the stream position at which each newly sent request ends.
  void mark_sent() {
    if (static_cast<std::int32_t>(work_.requests.head() - marked_) > 0) marked_ = work_.requests.head();
    if (output_.has_unsealed(stream_)) return;
    for (; marked_ != protocol_.unsent(); ++marked_) work_.requests.at(marked_).sent_to = output_.end();
  }

  void send_output() {
    soft::Cursor none;
    send_output(none, 0);
  }

  void send_output(soft::Cursor& payload, std::size_t size) {
    writable_ = held_ = false;
    output_.send(stream_, payload, size);
    if (!timer_.running()) check_later();
  }

  // Runs while there is traffic. Without the memory for it the link goes on, and its next send tries again.
  void check_later() noexcept {
    survive(
        [this] { timer_.start(DeliveryCheck::interval(common_.keepalive), [this] { check_delivery(); }); });
  }

  void check_delivery() {
    const auto verdict = delivery_.run(stream_, common_.keepalive, multipath_, owner_);
    if (verdict == DeliveryCheck::Verdict::host_gone) {
      input_ = Input::ended;
      turn([this] {
        protocol_.fail(ETIMEDOUT, "the peer's host has not answered within the keepalive time");
        return true;
      });
      return;
    }
    if (verdict == DeliveryCheck::Verdict::under_way) check_later();
    if (verdict == DeliveryCheck::Verdict::under_way && (!multipath_ || stream_.unacknowledged() > 0)) return;
    output_.shrink();
    if (tls::Records* const records = stream_.records()) records->shrink();
  }

  Common& common_;
  Output output_;
  Input input_ = Input::flowing;
  bool writable_ = false;
  bool expects_frames_ = false;  // the peer does, from us
  bool multipath_ = false;
  bool coalescing_ = false;      // during a post that may be held
  bool held_ = false;            // the output has such a post
  std::uint16_t announced_ = 0;  // the last count of receives that was sent
  std::uint32_t placed_at_post_ = 0;
  std::uint32_t marked_ = 0;  // the requests before this have their `sent_to`
  BurstPolicy bursts_;
  DeliveryCheck delivery_;
};

}  // namespace

std::unique_ptr<soft::SocketLink> make_link(Common& common, LinkOwner& owner, WorkOwner& work) {
  return std::make_unique<TcpLink>(common, owner, work);
}

}  // namespace redat::ia::tcp
