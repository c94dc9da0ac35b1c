// The sending half of the Protocol: our requests and their completion, responses, and acknowledgements.
#pragma once

#include "ia/emulation/protocol.h"

namespace redat::ia::emulation {

// By Op.
inline constexpr std::array kFrameTypes{
    wire::Type::send, wire::Type::send_invalidate, wire::Type::write,        wire::Type::write_immediate,
    wire::Type::read, wire::Type::fetch_add,       wire::Type::compare_swap, wire::Type::nothing};

// How many outstanding requests make a stream.
constexpr std::uint32_t kStreamingFrom = 32;

inline std::uint8_t flags_for(const Work& work) {
  static_assert(DAT_COMPLETION_SUPPRESS_FLAG == 1 && DAT_COMPLETION_SOLICITED_WAIT_FLAG == 2);
  static constexpr std::array<std::uint8_t, 4> kFlags{wire::kAckSoon, 0, wire::kAckSoon | wire::kSolicited,
                                                      wire::kSolicited};
  return kFlags[work.flags & 3U];
}

inline std::uint8_t flags_for(const WorkQueue& queue) {
  return static_cast<std::uint8_t>((2 * queue.size() > queue.depth() ? wire::kAckSoon : 0) |
                                   (queue.size() >= kStreamingFrom ? wire::kStreaming : 0));
}

template <typename M>
[[gnu::always_inline]] inline bool Protocol<M>::put(wire::Head& head, Cursor& payload, std::uint32_t size) {
  head.frame.placed = placed_;
  if (!medium_.put(head, payload, size)) return false;
  bytes_put_ += kFrameCost + size;
  on_reported();
  return true;
}

template <typename M>
[[gnu::always_inline]] inline void Protocol<M>::on_reported() {
  reported_ = placed_;
  bytes_unreported_ = 0;
  unreported_flags_ = 0;
}

template <typename M>
template <Op Operation>
[[gnu::always_inline]] inline bool Protocol<M>::send_whole(M& medium, const Work& work) {
  constexpr std::size_t kHeadSize = sizeof(wire::Frame) + (Operation == Op::write ? sizeof(wire::Target) : 0);
  const std::uint32_t length = work.length;
  if (!plain_ || length > M::kLimits.payload || work.segment_count != 1) [[unlikely]] {
    return false;
  }
  std::byte* const place = medium.reserve(kHeadSize + length);
  if (place == nullptr) [[unlikely]] {
    return false;
  }
  std::uint8_t flags = flags_for(work);
  if (work_.requests.size() > shallow_) {
    flags |= flags_for(work_.requests);
    medium.expect_more();
  }
  // A reader may be spinning on the first line, so that is written last and in one go.
  copy_bytes(place + kHeadSize, pointer(work.segments()[0].address), length);
  if constexpr (Operation == Op::write)
    store(place + sizeof(wire::Frame), wire::Target{work.remote_address, work.remote_key, 0});
  store(place,
        wire::Frame{kFrameTypes[static_cast<std::size_t>(Operation)], flags, 0, length, placed_, length});
  ++next_;
  on_reported();
  medium.commit();
  return true;
}

template <typename M>
bool Protocol<M>::send_frames() {
  bytes_put_ = 0;
  plain_ = false;
  // Responses and requests take turns, or a peer that keeps reading would starve our sends.
  for (bool sending = signals_ == 0 || send_signals(); sending && open_;) {
    if (bytes_put_ >= kTurnBytes) {
      medium_.schedule();
      break;
    }
    const auto request = [this] { return next_ != work_.requests.tail() && send_request_part(); };
    if (std::exchange(responded_last_, false) && request()) continue;
    responded_last_ = open_ && !responses_.empty() && send_response();
    sending = responded_last_ || (open_ && request());
  }
  if (!open_) return true;
  if ((signals_ & kWantCredit) != 0) send_signals();
  if (bytes_put_ == 0) return false;
  medium_.push();
  return true;
}

template <typename M>
bool Protocol<M>::send_signals() {
  constexpr std::array<std::pair<Signal, wire::Type>, 6> kInOrder{{{kPause, wire::Type::pause},
                                                                   {kResume, wire::Type::resume},
                                                                   {kRewound, wire::Type::rewound},
                                                                   {kCredit, wire::Type::credit},
                                                                   {kWantCredit, wire::Type::want_credit},
                                                                   {kAck, wire::Type::ack}}};
  for (const auto& [signal, type] : kInOrder) {
    if ((signals_ & signal) == 0) continue;
    wire::Head head{{type, 0, 0, 0, 0, signal == kResume || signal == kCredit ? granted_ : 0}, {}, {}};
    Cursor none;
    if ((signal != kAck || reported_ != placed_) && !put(head, none, 0)) return false;
    signals_ &= static_cast<std::uint8_t>(~signal);
  }
  return true;
}

// The key is checked again for each part, since the application may have freed the memory meanwhile.
template <typename M>
bool Protocol<M>::send_response() {
  const Response& response = responses_.front();
  const std::uint32_t size = std::min(response.length - response_offset_, M::kLimits.payload);
  Segment segment{reinterpret_cast<std::uintptr_t>(&response.target.address), size, 0};
  if (!response.atomic && size > 0) {
    const char* why = nullptr;
    const Grant* const grant = keys_.check(response.target.key, response.target.address, response.length,
                                           DAT_MEM_PRIV_REMOTE_READ_FLAG, work_.zone, id_, why);
    if (grant == nullptr) return fail(0, "memory was freed while the peer was reading it");
    segment.address = grant->local_address(response.target.address) + response_offset_;
  }
  wire::Head head{{wire::Type::response, 0, 0, size, 0, response.length}, {}, {}};
  Cursor payload(&segment);
  if (!put(head, payload, size)) return false;
  work_.on_accessed(0, size);
  response_offset_ += size;
  if (response_offset_ == response.length) {
    response_offset_ = 0;
    responses_.erase(responses_.begin());
  }
  return true;
}

template <typename M>
inline bool Protocol<M>::may_start(const Work& work) {
  if (credits_.exhausted() && takes_receive(work.op)) [[unlikely]] {
    if (credits_.should_ask()) signals_ |= kWantCredit;
    return false;
  }
  if (reads_out_ == 0) [[likely]] {
    return true;
  }
  return !work.is_fenced() && (!awaits_response(work.op) || reads_out_ < wire::kMostReads);
}

template <typename M>
inline bool Protocol<M>::send_request_part() {
  const WorkQueue& queue = work_.requests;
  const Work& work = queue.at(next_);
  if (paused_ || (offset_ == 0 && !may_start(work))) return false;
  if (!keys_.registered(work)) [[unlikely]] {
    // It fails in its turn, after those before it have completed.
    return next_ == queue.head() &&
           fail_request(next_, DAT_DTO_ERR_LOCAL_PROTECTION, "a request's LMR was freed before it was sent");
  }
  if (offset_ == 0) source_ = Cursor(work.segments().data());

  const std::uint32_t payload = awaits_response(work.op) ? 0 : work.length;
  wire::Head head;
  head.frame = {offset_ == 0 ? kFrameTypes[static_cast<std::size_t>(work.op)] : wire::Type::more,
                static_cast<std::uint8_t>(flags_for(work) | flags_for(queue)),
                0,
                std::min(payload - offset_, M::kLimits.payload),
                0,
                work.length};
  // Fields that the operation does not use hold leftovers, which stay off the wire.
  head.target = {work.op > Op::send_invalidate && work.op < Op::bind ? work.remote_address : 0,
                 work.op != Op::send ? work.remote_key : 0,
                 work.op == Op::write_immediate ? work.immediate : 0};
  if (work.op == Op::fetch_add || work.op == Op::compare_swap) head.operands = {work.operand, work.swap};

  bool rendezvous = false;
  if constexpr (SharedMemoryMedium<M>)
    rendezvous = payload > offset_ && medium_.offers_rendezvous(work, source_.key());
  if (rendezvous) [[unlikely]] {
    head.frame.flags |= wire::kRendezvous;
    head.frame.size = std::min(source_.contiguous(), M::kLimits.rendezvous_payload);
    head.operands = {reinterpret_cast<std::uintptr_t>(source_.address()), 0};
    if (!put(head, source_, 0)) return false;
    source_.skip(head.frame.size);
  } else if (!put(head, source_, head.frame.size)) {
    return false;
  }
  if (offset_ == 0 && takes_receive(work.op)) credits_.spend();
  offset_ += head.frame.size;
  if (offset_ == payload) {
    offset_ = 0;
    ++next_;
    if (awaits_response(work.op)) ++reads_out_;
  }
  return true;
}

template <typename M>
[[gnu::always_inline]] inline bool Protocol<M>::acknowledge(std::uint32_t placed) {
  const std::uint32_t sequence = placed + base_;
  // A transport may have learnt of a later count than the one that a frame carries.
  if (static_cast<std::int32_t>(sequence - acked_) <= 0) return true;
  if (sequence - acked_ > next_ - acked_)
    return violation("an acknowledgement of a request that was never sent");
  acked_ = sequence;
  if (reads_out_ != 0) [[unlikely]] {
    return complete_acknowledged();
  }
  answered_ = sequence;
  work_.complete_requests_before(sequence);
  return open_;
}

template <typename M>
[[gnu::noinline]] bool Protocol<M>::complete_acknowledged() {
  const WorkQueue& queue = work_.requests;
  while (queue.head() != acked_) {
    if (answered_ == queue.head()) {
      if (awaits_response(queue.front().op)) break;
      ++answered_;
    }
    work_.complete_request(DAT_DTO_SUCCESS);
    if (!open_) return false;
  }
  return true;
}

template <typename M>
void Protocol<M>::complete_unsent() {
  acked_ = answered_ = ++next_;
  ++base_;
  work_.complete_request(DAT_DTO_SUCCESS);
}

// The queue still holds every request that the peer discarded, so nothing needs buffering on either side.
template <typename M>
void Protocol<M>::rewind() {
  for (; next_ != acked_; --next_) {
    if (awaits_response(work_.requests.at(next_ - 1).op)) --reads_out_;
  }
  offset_ = 0;
  paused_ = false;
  signals_ = static_cast<std::uint8_t>((signals_ & ~kWantCredit) | kRewound);
}

// Reads before it that still lack their data are flushed.
template <typename M>
bool Protocol<M>::fail_request(std::uint32_t sequence, DAT_DTO_COMPLETION_STATUS status,
                               std::string_view reason) {
  while (work_.requests.head() != sequence) work_.complete_request(DAT_DTO_ERR_FLUSHED);
  work_.complete_request(status);
  return fail(0, reason);
}

// An acknowledgement waits to ride on other traffic while callers are polling, unless much hangs on it.
template <typename M>
bool Protocol<M>::respond() {
  if (!open_) return true;
  const std::uint32_t unreported = placed_ - reported_;
  if (unreported != 0) {
    if (ack_awaited() && (!medium_.callers_poll() || unreported >= M::kLimits.ack_every ||
                          bytes_unreported_ >= M::kLimits.ack_bytes))
      signals_ |= kAck;
    medium_.defer();
  }
  if (has_output()) return transmit();
  review();
  return false;
}

template <typename M>
void Protocol<M>::flush(bool overdue) {
  // A caller that is about to reply often looks at another, empty EVD first.
  constexpr std::uint32_t kIdleTurnsToSend = 2;
  constexpr std::uint32_t kIdleTurnsToPause = 256;
  ++idle_turns_;
  if (intake_ == Intake::stalled && (overdue || idle_turns_ >= kIdleTurnsToPause)) {
    stop_stalling();
    medium_.schedule();
  }
  if (overdue || idle_turns_ >= kIdleTurnsToSend) {
    if (placed_ != reported_ && (ack_awaited() || overdue)) signals_ |= kAck;
    if (has_output()) transmit();
    if (open_) medium_.push();
  }
  const bool unsent_ack = placed_ != reported_ && (signals_ & kAck) == 0;
  if (open_ && (unsent_ack || intake_ == Intake::stalled || medium_.holds_output())) medium_.defer();
}

}  // namespace redat::ia::emulation
