// Sends, RDMA and atomics over an ordered pipe of frames, written once for every software transport.
// channel_send.h and channel_receive.h hold the two directions; docs/wire-formats.md has the protocol.
//
// A transport derives from Channel<Self> and provides, without virtual calls:
//
//   kFramePayload, kPulledPayload: the most payload in one frame.
//   kAckEvery, kAckBytes: how many requests or bytes may await an acknowledgement that rides on traffic.
//   put(head, cursor, size): queues a whole frame and returns true, or has no room and returns false.
//   push(): sends what put() queued.
//   window(size): the next input bytes, at least `size` of them or none; then consume(size), end_frame().
//   pump(): one turn, which is receive() and then respond().
//   come_back(): arranges another turn, for work that nothing will announce.
//   open(), shut(bye): start and end the pipe.
//
// and it may replace the hooks in the protected section.
#pragma once

#include <string>
#include <vector>

#include "ia/emulation/placement.h"
#include "ia/emulation/socket_link.h"

namespace redat::ia::emulation {

inline bool awaits_response(Op op) { return op == Op::read || op == Op::fetch_add || op == Op::compare_swap; }

template <typename Pipe>
class Channel : public SocketLink, protected Source {
 public:
  void request_posted() override { transmit(); }

  void receive_posted() override {
    if (intake_ == Intake::open || !open_) [[likely]] {
      return;
    }
    if (intake_ == Intake::stalled) {
      intake_ = Intake::open;
      pipe().come_back();
    } else if (intake_ == Intake::paused) {
      ask_again();
      transmit();
    }
  }

  std::uint32_t bind(Window& window, const Binding& binding) override {
    return host_.keys.bind(window, binding, id_);
  }

  // The peer acknowledges suppressed requests too, only less promptly.
  void drain() override { pipe().push(); }

  void close() noexcept override {
    if (std::exchange(closing_, true)) return;
    // Acknowledgements that have arrived turn flushes into successes.
    if (open_ && !in_turn_ && !work_.requests.empty()) poll();
    open_ = false;
    withdraw();
    pipe().shut({wire::Type::bye, 0, farewell_, 0, placed_, 0});
    hang_up();
  }

 protected:
  Channel(Host& host, LinkOwner& owner, WorkOwner& work)
      : SocketLink(host, owner, work), Source(host.engine), id_(++host.last_link) {}

  // Hooks.
  bool offers_pull(const Work&, DAT_LMR_CONTEXT /*region*/) { return false; }
  // After `pending`, no frame is taken until end_pull().
  Pull pull(Sink&, std::uint64_t /*address*/, std::uint32_t /*size*/) {
    violation("a pulled payload");
    return Pull::failed;
  }
  void on_granted(const Grant&) {}
  void on_placed(std::uint32_t /*count*/) {}
  bool holds_output() const { return false; }
  std::uint32_t receive_into(Sink&, std::uint32_t /*size*/) { return 0; }

  // These return whether they did anything.
  bool receive(int most_frames);
  bool respond();
  bool transmit() {
    return or_break([this] { return send_frames(); });
  }

  // The short way for the request just posted, if it is a send of one frame with nothing ahead of it.
  bool send_whole(const Work& work);

  // Completes the requests that the peer says it has placed. False if the link has ended.
  bool acknowledge(std::uint32_t placed);
  // Completes the only outstanding request, which the transport carried out without a frame.
  void complete_unsent();
  void take_bye(const wire::Frame& bye);
  // The peer has gone, so a message that waits for a receive must not hide the frames behind it.
  void stop_stalling();
  // False if the link has ended.
  bool end_pull(Pull outcome);
  // Moves no more data, and tells the owner once quiesce() holds.
  void suspend() noexcept {
    open_ = false;
    suspended_ = true;
    watch_.stop();
    withdraw();
    defer();
  }
  std::uint16_t farewell() const { return farewell_; }

  // These end the link, and return false.
  bool fail(int status, std::string_view reason, std::uint16_t farewell = wire::kBroken);
  bool fail_request(std::uint32_t sequence, DAT_DTO_COMPLETION_STATUS status, std::string_view reason);
  bool violation(const char* what) {
    return fail(EPROTO, std::string("the peer broke the protocol: it sent ") + what);
  }

  // A step that runs out of memory may be half done, so the link cannot go on.
  bool or_break(const auto& step) {
    try {
      return step();
    } catch (const std::bad_alloc&) {
      return !fail(ENOMEM, "out of memory");
    }
  }

  bool is_open() const { return open_; }
  bool stalled() const { return intake_ == Intake::stalled; }
  bool has_output() const { return next_ != work_.requests.tail() || signals_ != 0 || !responses_.empty(); }
  // Whether a turn with no input would do nothing.
  bool settled() const {
    return placed_ == reported_ && !has_output() && checked_at_ == host_.keys.revocations();
  }
  std::uint32_t requests_taken() const { return placed_; }
  bool peer_streams() const { return (last_flags_ & wire::kStreaming) != 0; }

  [[gnu::noinline]] bool poll() override {
    in_turn_ = true;
    const bool found = or_break([this] { return pipe().pump(); });
    in_turn_ = false;
    return found;
  }

  std::uint32_t idle_turns_ = 0;  // since something last joined the deferred output

 private:
  enum class Intake : std::uint8_t {
    open,
    paused,     // requests are discarded until a receive is posted
    rewinding,  // and then until the peer has started again
    // In these, no frame is taken.
    stalled,  // the next frame needs a receive; it stays in the pipe for a moment
    pulling,  // the peer is still writing its share of a payload
  };
  enum Signal : std::uint8_t { kPause = 1, kResume = 2, kRewound = 4, kAck = 8 };

  struct Response {
    wire::Target target;  // of an atomic: the address field holds the old value
    std::uint32_t length;
    bool atomic;
  };

  Pipe& pipe() { return static_cast<Pipe&>(*this); }

  void start(Bytes private_data) override {
    next_ = acked_ = answered_ = base_ = work_.requests.head();
    open_ = true;
    pipe().open();
    owner_.on_established(private_data);
  }
  void flush() override;

  bool put(wire::Head& head, Cursor& payload, std::uint32_t size);
  bool send_frames();
  bool send_signals();
  bool send_response();
  bool send_request_part();
  bool may_start(const Work& work);
  bool complete_acknowledged();
  void rewind();

  bool is_whole_send(const wire::Frame& frame, Bytes bytes) const;
  bool take_whole_send(const wire::Frame& frame, Bytes bytes);
  bool take_head(const wire::Head& head);
  bool take_payload();
  bool begin_request(const wire::Head& head);
  bool begin_send(const wire::Head& head);
  bool begin_response(const wire::Frame& frame);
  bool run_read_or_atomic(const wire::Head& head);
  bool still_allowed();
  Arrival count_request(const wire::Frame& frame);
  bool finish_request();
  bool finish_response();
  bool have_receive();
  const Grant* reach(const wire::Target& target, std::uint32_t length, std::uint32_t right);
  bool fail_receive(DAT_DTO_COMPLETION_STATUS status, std::string_view reason);
  void ask_again();
  void start_over();

  bool open_ = false;
  bool closing_ = false;
  bool suspended_ = false;
  bool in_turn_ = false;
  std::uint8_t signals_ = 0;  // frames without payload that wait for room

  // Our requests, by their sequence numbers in the queue.
  std::uint32_t next_ = 0;      // the one being sent
  std::uint32_t offset_ = 0;    // how much of it has gone
  std::uint32_t acked_ = 0;     // the peer has placed those before this
  std::uint32_t answered_ = 0;  // reads and atomics before this have their data
  std::uint32_t base_ = 0;      // a sequence number less this is the peer's count
  std::uint32_t reads_out_ = 0;
  bool paused_ = false;
  Cursor source_;

  // The peer's requests.
  Intake intake_ = Intake::open;
  bool ack_soon_ = false;
  std::uint8_t last_flags_ = 0;
  std::uint32_t placed_ = 0;
  std::uint32_t reported_ = 0;  // the last `placed_` that we sent
  std::uint32_t bytes_unreported_ = 0;
  std::uint32_t payload_left_ = 0;  // of the frame that is arriving
  std::uint32_t pull_size_ = 0;
  Sink* filling_ = nullptr;       // where that goes; null to discard it
  std::uint32_t checked_at_ = 0;  // Keys::revocations() when both sinks were last known to be valid
  wire::Head request_{};
  Segment request_target_{};
  Sink request_sink_;
  Sink response_sink_;
  std::vector<Response> responses_;
  std::uint32_t response_offset_ = 0;

  std::uint16_t farewell_ = 0;
  const std::uint64_t id_;
};

template <typename Pipe>
bool Channel<Pipe>::fail(int status, std::string_view reason, std::uint16_t farewell) {
  if (!std::exchange(open_, false)) return false;
  farewell_ = farewell;
  owner_.on_ended(ending_of(Fact::failed, status, reason));
  return false;
}

}  // namespace redat::ia::emulation

#include "ia/emulation/channel_receive.h"
#include "ia/emulation/channel_send.h"
