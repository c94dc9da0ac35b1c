// Sends, RDMA and atomics as frames, written once for every software transport. It makes no system call: a
// link feeds it the peer's bytes, and lets it put frames in a Medium. docs/wire-formats.md has the format.
//
// Flow control is by credits: each frame says how many receives its sender has posted. Requests without a
// credit may still go, up to wire::kMostHeld bytes, and the peer buffers ("holds") them until it has a
// receive. So a small message never waits for a credit, nothing is sent twice, and the peer can always read
// on to the acknowledgements behind a held request.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ia/byte_queue.h"
#include "ia/link.h"
#include "ia/soft/memory/memory_keys.h"
#include "ia/soft/memory/placement.h"
#include "ia/soft/protocol/wire.h"

namespace redat::ia::soft {

// Whatever carries the frames, in order and without loss.
class Medium {
 public:
  // Queues a frame and its payload, or has no room and returns false.
  virtual bool put(const wire::Head& head, Cursor& payload) = 0;
  // The most payload for one frame of a request or a response of this length.
  virtual std::uint32_t largest_part(std::uint32_t length) const = 0;
  // The peer has been allowed an access with this key.
  virtual void on_granted(const Grant& /*grant*/) {}

 protected:
  ~Medium() = default;
};

// protocol_input.cpp has the peer's frames, and protocol_output.cpp ours. A failure only stops the protocol
// and leaves an ending(), which the link reports once its turn is over.
class Protocol {
 public:
  // How soon an acknowledgement must be sent, if no other frame carries it first.
  enum class Urgency : std::uint8_t { never, eventually, when_idle, now };

  Protocol(Medium& medium, MemoryKeys& keys, WorkOwner& work)
      : medium_(medium), keys_(keys), work_(work), id_(keys.new_link_id()) {}

  void start();
  void stop();
  bool is_open() const { return open_; }
  std::optional<Ending>& ending() { return ending_; }
  wire::Frame bye() const { return frame(wire::Type::bye, 0, 0, bye_status_); }
  std::uint32_t bind(Window& window, const Binding& binding) { return keys_.bind(window, binding, id_); }

  // ---- The peer's frames. A series of these calls ends with settle().

  // Takes all of the next bytes, wherever they begin and end.
  void take(Bytes bytes);
  // The short path, for a whole send or write in one frame. After a false nothing has changed; use take().
  bool take_whole(const wire::Frame& frame, const std::byte* head, const std::byte* payload);
  // These let a system call read the rest of a frame's payload straight into place. direct_size() gives its
  // size, or 0 if it must go through take(). on_direct() reports how much was read.
  std::uint32_t direct_size();
  void describe_direct(IoVector& vector) { sink().describe(vector, payload_left_); }
  void on_direct(std::uint32_t size);
  // Places what was held for want of a receive.
  void receive_posted();
  // Takes the peer's count of placed requests from shared memory, ahead of any frame that carries it.
  void on_placed_by_peer(std::uint32_t placed) { peer_placed_ = placed; }
  // Reports the completions that these calls have brought.
  void settle();

  std::uint32_t placed() const { return placed_; }
  // How many receives the peer's messages have used up, modulo 2^16 as in a frame.
  std::uint16_t receives_used() const {
    return static_cast<std::uint16_t>(work_.receives.head() - receives_base_);
  }

  // ---- Our frames

  // The short path, for the request just posted. `write(head, payload, size)` returns whether it had room.
  // After a false nothing has changed; use transmit().
  bool send_whole(const Work& work, const auto& write);
  // Puts frames until none may go, or about `budget` bytes have. Returns how many bytes that was.
  std::size_t transmit(std::size_t budget);
  bool has_output() const { return next_ != work_.requests.tail() || must_ack_ || !responses_.empty(); }
  // The sequence number of the first request that has not left whole.
  std::uint32_t unsent() const { return next_; }
  // The sequence number of the first request that was sent without a credit, and which the peer may therefore
  // be holding; or else unsent().
  std::uint32_t first_without_receive() const;
  // Completes the only outstanding request, which the link has carried out without a frame.
  void complete_unsent();

  Urgency ack_urgency() const;
  wire::Frame ack(std::uint8_t flags = 0) const { return frame(wire::Type::ack, flags, 0, 0); }
  // Has transmit() send an acknowledgement, unless another frame goes first.
  void acknowledge() { must_ack_ |= placed_ != reported_; }

  // ---- The end

  void take_bye(std::uint32_t placed, std::uint32_t status);
  // The peer has gone without a bye, having placed the requests before this sequence number.
  void on_peer_died(std::uint32_t placed_before);
  std::uint32_t sequence_of(std::uint32_t placed) const { return placed + base_; }
  void fail(int status, std::string_view reason, std::uint16_t bye_status = wire::kBroken) {
    end_with(status, reason, bye_status);
  }
  [[gnu::cold]] void violation(const char* what);

 private:
  // Where the payload of the frame that is arriving goes.
  enum class Route : std::uint8_t { request, held, response };

  struct Response {
    wire::Target target;  // of an atomic: the address field holds the old value
    std::uint32_t length;
    bool atomic;
  };

  wire::Frame frame(wire::Type type, std::uint8_t flags, std::uint32_t size, std::uint32_t length) const;
  std::uint8_t flags_of(const Work& work) const;
  // Negative while messages are ahead of the peer's receives.
  int credits() const { return static_cast<std::int16_t>(peer_receives_ - messages_sent_); }
  void on_reported();
  bool put(const wire::Head& head, Cursor& payload);
  bool send_ack(std::uint8_t flags);
  bool send_response();
  bool send_request_part();
  bool may_start(const Work& work) const;
  std::uint32_t room_ahead_of_receives();
  void find_answered();
  void fail_request(std::uint32_t sequence, DAT_DTO_COMPLETION_STATUS status, std::string_view reason);

  bool end_with(int status, std::string_view reason, std::uint16_t bye_status);

  void note_counts(const wire::Frame& frame);
  void count_request(const wire::Frame& frame);
  void take_head(const wire::Head& head);
  void take_request_head(const wire::Head& head);
  void take_payload(Bytes bytes);
  void after_payload(std::uint32_t size);
  Sink& sink() { return route_ == Route::response ? response_sink_ : request_sink_; }
  void set_holding(bool holding);
  bool begin_request(const wire::Head& head);
  void begin_send(const wire::Head& head);
  void run_read_or_atomic(const wire::Head& head);
  void finish_request();
  void begin_response(const wire::Frame& frame);
  const Grant* reach(const wire::Target& target, std::uint32_t length, std::uint32_t right);
  void check_revocations();
  void fail_receive(DAT_DTO_COMPLETION_STATUS status, std::string_view reason);
  void review();

  Medium& medium_;
  MemoryKeys& keys_;
  WorkOwner& work_;
  bool open_ = false;
  bool between_requests_ = false;  // open, and no frame or request of the peer's is half taken or held
  bool must_ack_ = false;
  bool holding_ = false;

  // Our requests, by their sequence numbers in the queue.
  std::uint32_t next_ = 0;    // the one being sent
  std::uint32_t offset_ = 0;  // how much of it has gone
  std::uint32_t acked_ = 0;   // the peer has placed those before this
  std::uint32_t base_ = 0;    // a sequence number minus this is the count that the peer reports
  std::uint32_t reads_out_ = 0;
  std::uint16_t messages_sent_ = 0;  // requests that take a receive
  std::uint16_t receives_base_ = 0;

  // From the peer's last frame.
  std::uint16_t peer_receives_ = 0;
  std::uint32_t peer_placed_ = 0;

  // The peer's requests.
  std::uint32_t placed_ = 0;
  std::uint32_t reported_ = 0;  // the last `placed_` that we sent
  std::uint32_t unreported_flags_ = 0;
  std::uint64_t unreported_bytes_ = 0;
  std::uint32_t messages_ = 0;  // receives that take_whole() has filled since settle()
  std::uint32_t checked_at_ =
      0;  // MemoryKeys::revocations() when the sinks and `recent_` were last known to be valid
  std::uint64_t written_ = 0;  // by RDMA since settle()
  Grant recent_;  // the last region that a write was checked against, unless a write to it may fault

  // The rest is off the short paths.
  Cursor source_;
  std::uint32_t answered_ = 0;           // reads and atomics before this have their data
  std::uint32_t ahead_ = 0;              // bytes sent without a credit, which the peer may be holding
  std::uint32_t ahead_mark_ = 0;         // once the requests before this one are placed,
  std::uint32_t ahead_before_mark_ = 0;  // this much of `ahead_` is no longer held
  bool asked_ = false;                   // a kAckNow has been sent since the last request's frame
  std::size_t bytes_put_ = 0;

  wire::Head arriving_{};
  std::uint32_t head_bytes_ = 0;    // of `arriving_`
  std::uint32_t payload_left_ = 0;  // of the frame
  std::uint32_t request_left_ = 0;  // of the request, in later frames too
  Route route_ = Route::request;
  ByteQueue held_;  // for each request its whole Head, then as much of its payload as has come
  wire::Head request_{};
  Segment request_target_{};
  Sink request_sink_;
  Sink response_sink_;
  std::vector<Response> responses_;
  std::uint32_t response_offset_ = 0;

  std::optional<Ending> ending_;
  std::uint16_t bye_status_ = 0;
  const std::uint64_t id_;
};

inline wire::Frame Protocol::frame(wire::Type type, std::uint8_t flags, std::uint32_t size,
                                   std::uint32_t length) const {
  const WorkQueue& receives = work_.receives;
  const std::uint32_t announced = receives.head() + std::min(receives.size(), wire::kMostAnnounced);
  return {type, flags, static_cast<std::uint16_t>(announced - receives_base_), size, placed_, length};
}

// A request asks for a prompt acknowledgement unless it is suppressed. Once the queue is half full a
// suppressed one asks too, so that entries come free.
inline std::uint8_t Protocol::flags_of(const Work& work) const {
  static_assert(DAT_COMPLETION_SUPPRESS_FLAG == wire::kAckSoon &&
                DAT_COMPLETION_SOLICITED_WAIT_FLAG == wire::kSolicited);
  const bool filling = 2 * work_.requests.size() > work_.requests.depth();
  return static_cast<std::uint8_t>(((work.flags & 3U) ^ wire::kAckSoon) | (filling ? wire::kAckSoon : 0U));
}

inline void Protocol::on_reported() {
  reported_ = placed_;
  unreported_flags_ = 0;
  unreported_bytes_ = 0;
}

inline Protocol::Urgency Protocol::ack_urgency() const {
  // A stream is acknowledged every 32 small requests, or every 512 KiB.
  constexpr std::uint64_t kRequestWeight = 16 << 10, kMostWeight = 512 << 10;
  if (placed_ == reported_) return Urgency::never;
  if ((unreported_flags_ & wire::kAckSoon) == 0) return Urgency::eventually;
  return (placed_ - reported_) * kRequestWeight + unreported_bytes_ < kMostWeight ? Urgency::when_idle
                                                                                  : Urgency::now;
}

[[gnu::always_inline]] inline bool Protocol::send_whole(const Work& work, const auto& write) {
  const bool is_send = work.op == Op::send;
  if (next_ + 1 != work_.requests.tail() || reads_out_ != 0 || work.segment_count != 1 || !open_ ||
      (is_send ? credits() <= 0 : work.op != Op::write || credits() < 0)) [[unlikely]] {
    return false;
  }
  const auto* const payload = pointer(work.segments()[0].address);
  const auto head = [&](wire::Type type) { return frame(type, flags_of(work), work.length, work.length); };
  struct Addressed {
    wire::Frame frame;
    wire::Target target;
  };
  if (!(is_send ? write(head(wire::Type::send), payload, work.length)
                : write(Addressed{head(wire::Type::write), {work.remote_address, work.remote_key, 0}},
                        payload, work.length))) [[unlikely]] {
    return false;
  }
  ++next_;
  if (is_send) ++messages_sent_;
  on_reported();
  return true;
}

inline void Protocol::note_counts(const wire::Frame& frame) {
  peer_placed_ = frame.placed;
  peer_receives_ = frame.receives;
}

inline void Protocol::count_request(const wire::Frame& frame) {
  ++placed_;
  unreported_flags_ |= frame.flags;
  unreported_bytes_ += frame.length;
}

[[gnu::always_inline]] inline bool Protocol::take_whole(const wire::Frame& frame, const std::byte* head,
                                                        const std::byte* payload) {
  if (!between_requests_ || frame.size != frame.length) [[unlikely]] {
    return false;
  }
  if (frame.type == wire::Type::send) [[likely]] {
    Work& receive = work_.receives.at(work_.receives.head() + messages_);
    if (messages_ == work_.receives.size() || !work_.plain_receives || frame.size > receive.length ||
        !keys_.surely_writable(receive)) [[unlikely]] {
      return false;
    }
    place(pointer(receive.segments()[0].address), payload, frame.size);
    receive.length = frame.size;
    ++messages_;
  } else if (frame.type == wire::Type::write) {
    const auto target = load<wire::Target>(head + sizeof frame);
    if (target.key != recent_.key || frame.size == 0 || checked_at_ != keys_.revocations() ||
        !within(target.address, frame.size, recent_.origin, recent_.length)) [[unlikely]] {
      return false;
    }
    place(pointer(recent_.local_address(target.address)), payload, frame.size);
    written_ += frame.size;
  } else {
    return false;
  }
  note_counts(frame);
  count_request(frame);
  return true;
}

[[gnu::always_inline]] inline void Protocol::settle() {
  const std::uint32_t sequence = sequence_of(peer_placed_);
  // The count may be older than `acked_`, since a shm link also reads it from shared memory.
  const bool news = static_cast<std::int32_t>(sequence - acked_) > 0;
  const bool sound = !news || sequence - acked_ <= next_ - acked_;
  if (news && sound) acked_ = sequence;
  if (written_ != 0) work_.on_accessed(std::exchange(written_, 0), 0);
  if (reads_out_ == 0) [[likely]] {
    answered_ = acked_;
  } else {
    find_answered();
  }
  if (open_ && (messages_ != 0 || answered_ != work_.requests.head()))
    work_.complete(answered_, std::exchange(messages_, 0));
  if (!sound) [[unlikely]] {
    peer_placed_ = acked_ - base_;
    violation("an acknowledgement of a request that was never sent");
  }
}

}  // namespace redat::ia::soft
