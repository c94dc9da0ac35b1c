// The sending half of a Channel: our requests and their completion, responses, and acknowledgements.
#pragma once

#include "ia/emulation/channel.h"

namespace redat::ia::emulation {

// By Op.
inline constexpr std::array kFrameTypes{
    wire::Type::send, wire::Type::send_invalidate, wire::Type::write,        wire::Type::write_immediate,
    wire::Type::read, wire::Type::fetch_add,       wire::Type::compare_swap, wire::Type::nothing};

inline std::uint8_t flags_for(const Work& work, const WorkQueue& queue) {
  constexpr std::uint32_t kStreamingFrom = 32;
  const bool awaited = !work.has(DAT_COMPLETION_SUPPRESS_FLAG) || 2 * queue.size() > queue.depth();
  return static_cast<std::uint8_t>((awaited ? wire::kAckSoon : 0) |
                                   (queue.size() >= kStreamingFrom ? wire::kStreaming : 0) |
                                   (work.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG) ? wire::kSolicited : 0));
}

template <typename Pipe>
[[gnu::always_inline]] inline bool Channel<Pipe>::put(wire::Head& head, Cursor& payload, std::uint32_t size) {
  head.frame.placed = placed_;
  if (!pipe().put(head, payload, size)) return false;
  reported_ = placed_;
  bytes_unreported_ = 0;
  ack_soon_ = false;
  return true;
}

template <typename Pipe>
[[gnu::always_inline]] inline bool Channel<Pipe>::send_whole(const Work& work) {
  if (work.op != Op::send || work.length > Pipe::kFramePayload || next_ + 1 != work_.requests.tail() ||
      paused_ || signals_ != 0 || reads_out_ != 0 || !responses_.empty()) {
    return false;
  }
  wire::Head head;
  head.frame = {wire::Type::send, flags_for(work, work_.requests), 0, work.length, 0, work.length};
  Cursor payload(work.segments().data());
  if (!put(head, payload, work.length)) return false;
  ++next_;
  pipe().push();
  return true;
}

template <typename Pipe>
bool Channel<Pipe>::send_frames() {
  // Bounds the time that one call holds the lock.
  constexpr int kMostFrames = 256;
  int frames = 0;
  const std::uint8_t signals = signals_;
  if (signals == 0 || send_signals()) {
    while (!responses_.empty() && frames < kMostFrames && send_response()) ++frames;
    while (open_ && next_ != work_.requests.tail() && frames < kMostFrames && send_request_part()) ++frames;
  }
  if (!open_) return true;
  if (frames == kMostFrames) pipe().come_back();
  if (frames == 0 && signals == signals_) return false;
  pipe().push();
  return true;
}

template <typename Pipe>
bool Channel<Pipe>::send_signals() {
  constexpr std::array<std::pair<Signal, wire::Type>, 4> kInOrder{{{kPause, wire::Type::pause},
                                                                   {kResume, wire::Type::resume},
                                                                   {kRewound, wire::Type::rewound},
                                                                   {kAck, wire::Type::ack}}};
  for (const auto& [signal, type] : kInOrder) {
    if ((signals_ & signal) == 0) continue;
    wire::Head head{{type, 0, 0, 0, 0, 0}, {}, {}};
    Cursor none;
    if ((signal != kAck || reported_ != placed_) && !put(head, none, 0)) return false;
    signals_ &= static_cast<std::uint8_t>(~signal);
  }
  return true;
}

// The key is checked again for each part, since the application may have freed the memory meanwhile.
template <typename Pipe>
bool Channel<Pipe>::send_response() {
  const Response& response = responses_.front();
  const std::uint32_t size = std::min(response.length - response_offset_, Pipe::kFramePayload);
  Segment segment{reinterpret_cast<std::uintptr_t>(&response.target.address), size, 0};
  if (!response.atomic && size > 0) {
    const char* why = nullptr;
    const Grant* const grant = host_.keys.check(response.target.key, response.target.address, response.length,
                                                DAT_MEM_PRIV_REMOTE_READ_FLAG, work_.zone, id_, why);
    if (grant == nullptr) return fail(0, "memory was freed while the peer was reading it");
    segment.address = grant->local_address(response.target.address) + response_offset_;
  }
  wire::Head head{{wire::Type::response, 0, 0, size, 0, response.length}, {}, {}};
  Cursor payload(&segment);
  if (!put(head, payload, size)) return false;
  response_offset_ += size;
  if (response_offset_ == response.length) {
    response_offset_ = 0;
    responses_.erase(responses_.begin());
  }
  return true;
}

template <typename Pipe>
inline bool Channel<Pipe>::may_start(const Work& work) {
  if (reads_out_ == 0) [[likely]] {
    return true;
  }
  const bool fenced =
      work.has(DAT_COMPLETION_BARRIER_FENCE_FLAG) || work.has(DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG);
  return !fenced && (!awaits_response(work.op) || reads_out_ < wire::kMostReads);
}

template <typename Pipe>
inline bool Channel<Pipe>::send_request_part() {
  const WorkQueue& queue = work_.requests;
  const Work& work = queue.at(next_);
  if (paused_ || (offset_ == 0 && !may_start(work))) return false;
  if (!host_.keys.registered(work)) [[unlikely]] {
    // It fails in its turn, after those before it have completed.
    return next_ == queue.head() &&
           fail_request(next_, DAT_DTO_ERR_LOCAL_PROTECTION, "a request's LMR was freed before it was sent");
  }
  if (offset_ == 0) source_ = Cursor(work.segments().data());

  const std::uint32_t payload = awaits_response(work.op) ? 0 : work.length;
  wire::Head head;
  head.frame = {offset_ == 0 ? kFrameTypes[static_cast<std::size_t>(work.op)] : wire::Type::more,
                flags_for(work, queue),
                0,
                std::min(payload - offset_, Pipe::kFramePayload),
                0,
                work.length};
  // Fields that the operation does not use hold leftovers, which stay off the wire.
  head.target = {work.op > Op::send_invalidate && work.op < Op::bind ? work.remote_address : 0,
                 work.op != Op::send ? work.remote_key : 0,
                 work.op == Op::write_immediate ? work.immediate : 0};
  if (work.op == Op::fetch_add || work.op == Op::compare_swap) head.operands = {work.operand, work.swap};

  if (payload > offset_ && pipe().offers_pull(work, source_.key())) [[unlikely]] {
    head.frame.flags |= wire::kPulled;
    head.frame.size = std::min(source_.contiguous(), Pipe::kPulledPayload);
    head.operands = {reinterpret_cast<std::uintptr_t>(source_.address()), 0};
    if (!put(head, source_, 0)) return false;
    source_.skip(head.frame.size);
  } else if (!put(head, source_, head.frame.size)) {
    return false;
  }
  offset_ += head.frame.size;
  if (offset_ == payload) {
    offset_ = 0;
    ++next_;
    if (awaits_response(work.op)) ++reads_out_;
  }
  return true;
}

template <typename Pipe>
[[gnu::always_inline]] inline bool Channel<Pipe>::acknowledge(std::uint32_t placed) {
  const std::uint32_t sequence = placed + base_;
  // A transport may have learnt of a later count than the one that a frame carries.
  if (static_cast<std::int32_t>(sequence - acked_) <= 0) return true;
  if (sequence - acked_ > next_ - acked_)
    return violation("an acknowledgement of a request that was never sent");
  acked_ = sequence;
  return complete_acknowledged();
}

template <typename Pipe>
bool Channel<Pipe>::complete_acknowledged() {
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

template <typename Pipe>
void Channel<Pipe>::complete_unsent() {
  acked_ = answered_ = ++next_;
  ++base_;
  work_.complete_request(DAT_DTO_SUCCESS);
}

// The queue still holds every request that the peer discarded, so nothing needs buffering on either side.
template <typename Pipe>
void Channel<Pipe>::rewind() {
  for (; next_ != acked_; --next_) {
    if (awaits_response(work_.requests.at(next_ - 1).op)) --reads_out_;
  }
  offset_ = 0;
  paused_ = false;
  signals_ |= kRewound;
}

// Reads before it that still lack their data are flushed.
template <typename Pipe>
bool Channel<Pipe>::fail_request(std::uint32_t sequence, DAT_DTO_COMPLETION_STATUS status,
                                 std::string_view reason) {
  while (work_.requests.head() != sequence) work_.complete_request(DAT_DTO_ERR_FLUSHED);
  work_.complete_request(status);
  return fail(0, reason);
}

// An acknowledgement waits to ride on other traffic while callers are polling, unless much hangs on it.
template <typename Pipe>
inline bool Channel<Pipe>::respond() {
  if (!open_) return true;
  const std::uint32_t unreported = placed_ - reported_;
  if (unreported != 0) {
    if (ack_soon_ &&
        (!engine().leased() || unreported >= Pipe::kAckEvery || bytes_unreported_ >= Pipe::kAckBytes))
      signals_ |= kAck;
    defer();
  }
  return has_output() && transmit();
}

template <typename Pipe>
void Channel<Pipe>::flush() {
  // A caller that is about to reply often looks at another, empty EVD first.
  constexpr std::uint32_t kIdleTurnsToSend = 2;
  constexpr std::uint32_t kIdleTurnsToPause = 256;
  const bool overdue = engine().overdue();
  if (suspended_) return overdue && quiesce() ? owner_.on_quiet() : defer();
  ++idle_turns_;
  if (intake_ == Intake::stalled && (overdue || idle_turns_ >= kIdleTurnsToPause)) {
    stop_stalling();
    pipe().come_back();
  }
  if (overdue || idle_turns_ >= kIdleTurnsToSend) {
    if (placed_ != reported_ && (ack_soon_ || overdue)) signals_ |= kAck;
    if (has_output()) transmit();
    if (open_) pipe().push();
  }
  const bool unsent_ack = placed_ != reported_ && (signals_ & kAck) == 0;
  if (open_ && (unsent_ack || intake_ == Intake::stalled || pipe().holds_output())) defer();
}

}  // namespace redat::ia::emulation
