// Sends, RDMA and atomics as frames on a Medium, written once for every software transport. It makes no
// system call. protocol_send.h and protocol_receive.h hold the two directions; docs/wire-formats.md has the
// format.
#pragma once

#include <string>
#include <vector>

#include "ia/emulation/credits.h"
#include "ia/emulation/medium.h"
#include "ia/poll_set.h"

namespace redat::ia::emulation {

inline bool awaits_response(Op op) { return op == Op::read || op == Op::fetch_add || op == Op::compare_swap; }
inline bool takes_receive(Op op) {
  return op == Op::send || op == Op::send_invalidate || op == Op::write_immediate;
}

template <typename M>
class Protocol {
 public:
  Protocol(M& medium, Keys& keys, LinkOwner& owner, WorkOwner& work)
      : medium_(medium), keys_(keys), owner_(owner), work_(work), id_(keys.new_link_id()) {
    static_assert(Medium<M>);
  }

  void start() {
    next_ = acked_ = answered_ = base_ = work_.requests.head();
    open_ = true;
    work_.announces_receives = false;
    shallow_ = std::min(2U, work_.requests.depth() / 2);
  }
  void stop() {
    open_ = plain_ = false;
    work_.announces_receives = true;
  }
  wire::Frame bye() const { return {wire::Type::bye, 0, bye_status_, 0, placed_, 0}; }
  std::uint32_t bind(Window& window, const Binding& binding) { return keys_.bind(window, binding, id_); }

  // These return whether they did anything. Each stops after about kTurnBytes, and schedules another turn.
  bool receive(int most_frames);
  bool respond();
  [[gnu::noinline]] bool transmit() {
    const bool sent = or_break([this] { return send_frames(); });
    review();
    return sent;
  }

  // The short ways, for frames that are whole requests. They apply only while the link is plain: nothing is
  // half done, held back or awaited. They take the medium so that the compiler knows where it is.
  bool is_plain() const { return plain_; }
  // For the request just posted. False leaves it to transmit().
  template <Op Operation>
  bool send_whole(M& medium, const Work& work);
  // For the frame at the start of `bytes`. False leaves it to receive().
  bool take_whole(M& medium, const wire::Frame& frame, Bytes bytes);
  // As respond(), after take_whole() while callers poll.
  void respond_briefly(M& medium) {
    if (placed_ - reported_ >= M::kLimits.ack_every) [[unlikely]] {
      respond();
    } else if (placed_ != reported_ && open_) {
      medium.defer();
    }
  }

  void receive_posted() {
    if (!open_) return;
    work_.announces_receives = intake_ != Intake::open;
    if (intake_ != Intake::open) or_break([this] { return use_new_receive(); });
  }
  void flush(bool overdue);
  // The medium holds output back, and callers must be idle afresh before it goes.
  void restart_idle_count() { idle_turns_ = 0; }

  // Completes the requests that the peer says it has placed. False if the link has ended.
  bool acknowledge(std::uint32_t placed);
  // Completes the only outstanding request, which the medium carried out without a frame.
  void complete_unsent();
  void take_bye(const wire::Frame& bye);
  // A message that waits for a receive must no longer hide the frames behind it.
  void stop_stalling();
  // False if the link has ended.
  bool end_rendezvous(Fetch outcome);

  // These end the link, and return false.
  bool fail(int status, std::string_view reason, std::uint16_t bye_status = wire::kBroken);
  bool fail_request(std::uint32_t sequence, DAT_DTO_COMPLETION_STATUS status, std::string_view reason);
  [[gnu::cold, gnu::noinline]] bool violation(const char* what) {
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
  // Whether a request waits behind the one that is being sent.
  bool has_queue() const { return work_.requests.tail() - next_ > 1; }
  // Whether a turn with no input would do nothing.
  bool settled() const { return placed_ == reported_ && !has_output(); }
  std::uint32_t requests_taken() const { return placed_; }
  bool peer_streams() const { return (last_flags_ & wire::kStreaming) != 0; }

 private:
  // What a frame counts for in a turn's budget, beside its payload.
  static constexpr std::uint32_t kFrameCost = 256;

  enum class Intake : std::uint8_t {
    open,
    owing,      // the peer has asked for credit, and there is no receive yet
    paused,     // requests are discarded until a receive is posted
    rewinding,  // and then until the peer has started again
    // In these, no frame is taken.
    stalled,   // the next frame needs a receive; it stays in the medium for a moment
    fetching,  // the peer is still writing its half of a payload
  };
  enum Signal : std::uint8_t {
    kPause = 1,
    kResume = 2,
    kRewound = 4,
    kCredit = 8,
    kWantCredit = 16,
    kAck = 32
  };

  struct Response {
    wire::Target target;  // of an atomic: the address field holds the old value
    std::uint32_t length;
    bool atomic;
  };

  bool put(wire::Head& head, Cursor& payload, std::uint32_t size);
  void on_reported();
  bool send_frames();
  bool send_signals();
  bool send_response();
  bool send_request_part();
  bool may_start(const Work& work);
  bool complete_acknowledged();
  void rewind();

  bool between_requests() const {
    return intake_ == Intake::open && (payload_left_ | request_sink_.left()) == 0;
  }
  void note_traffic(const wire::Frame& frame) {
    if (frame.type == wire::Type::ack) return;
    last_flags_ = frame.flags;
    bytes_unreported_ += std::min(frame.length, M::kLimits.ack_bytes);
  }
  bool ack_awaited() const { return (unreported_flags_ & wire::kAckSoon) != 0; }
  void review() {
    plain_ =
        open_ && between_requests() && !paused_ && !credits_.limited() && reads_out_ == 0 && !has_output();
  }
  bool take_whole_send(M& medium, const wire::Frame& frame, Bytes bytes);
  bool take_whole_write(M& medium, const wire::Frame& frame, Bytes bytes);
  bool take_head(const wire::Head& head);
  bool take_signal(const wire::Frame& frame);
  bool take_payload();
  bool begin_request(const wire::Head& head);
  bool begin_send(const wire::Head& head);
  bool begin_response(const wire::Frame& frame);
  bool run_read_or_atomic(const wire::Head& head);
  bool still_allowed();
  void count_request(M& medium, const wire::Frame& frame);
  bool finish_request();
  bool finish_response();
  bool have_receive();
  bool use_new_receive();
  void grant_credit(bool promptly);
  const Grant* reach(const wire::Target& target, std::uint32_t length, std::uint32_t right);
  bool fail_receive(DAT_DTO_COMPLETION_STATUS status, std::string_view reason);
  void ask_again(std::uint32_t credit);

  M& medium_;
  Keys& keys_;
  LinkOwner& owner_;
  WorkOwner& work_;
  bool open_ = false;
  bool plain_ = false;
  std::uint8_t signals_ = 0;      // frames without payload that wait for room
  std::uint32_t idle_turns_ = 0;  // since something last joined the deferred output
  std::uint32_t bytes_put_ = 0;   // in this turn

  // Our requests, by their sequence numbers in the queue.
  std::uint32_t next_ = 0;      // the one being sent
  std::uint32_t offset_ = 0;    // how much of it has gone
  std::uint32_t acked_ = 0;     // the peer has placed those before this
  std::uint32_t answered_ = 0;  // reads and atomics before this have their data
  std::uint32_t base_ = 0;      // a sequence number less this is the peer's count
  std::uint32_t reads_out_ = 0;
  std::uint32_t shallow_ = 0;  // a queue up to this long adds no flag to a frame
  bool paused_ = false;
  bool responded_last_ = false;
  SenderCredits credits_;
  Cursor source_;

  // The peer's requests.
  Intake intake_ = Intake::open;
  std::uint8_t unreported_flags_ = 0;  // of all the requests since `reported_`
  std::uint8_t last_flags_ = 0;
  std::uint32_t placed_ = 0;
  std::uint32_t reported_ = 0;  // the last `placed_` that we sent
  std::uint32_t bytes_unreported_ = 0;
  std::uint32_t payload_left_ = 0;  // of the frame that is arriving
  Sink* filling_ = nullptr;         // where that goes; null to discard it
  std::uint32_t fetch_size_ = 0;
  std::uint32_t checked_at_ = 0;  // Keys::revocations() when both sinks were last known to be valid
  std::uint32_t granted_ = 0;     // for the next resume or credit frame
  ReceiverCredits peer_credits_;
  // The last region that a write was checked against, unless a write to it may fault. Valid until
  // `checked_at_` is out of date.
  Grant recent_;
  wire::Head request_{};
  Segment request_target_{};
  Sink request_sink_;
  Sink response_sink_;
  std::vector<Response> responses_;
  std::uint32_t response_offset_ = 0;

  std::uint16_t bye_status_ = 0;
  const std::uint64_t id_;
};

template <typename M>
bool Protocol<M>::fail(int status, std::string_view reason, std::uint16_t bye_status) {
  if (!std::exchange(open_, false)) return false;
  plain_ = false;
  bye_status_ = bye_status;
  owner_.on_ended(ending_of(Fact::failed, status, reason));
  return false;
}

}  // namespace redat::ia::emulation

#include "ia/emulation/protocol_receive.h"
#include "ia/emulation/protocol_send.h"
