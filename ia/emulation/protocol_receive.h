// The receiving half of the Protocol. Every byte comes from an untrusted peer: a head is copied before it is
// checked, and what is wrong ends this link alone.
#pragma once

#include <atomic>

#include "ia/emulation/protocol.h"

namespace redat::ia::emulation {

template <typename M>
[[gnu::always_inline]] inline bool Protocol<M>::take_whole(M& medium, const wire::Frame& frame, Bytes bytes) {
  if (frame.size != frame.length || frame.size > M::kLimits.accepted_payload ||
      (frame.flags & wire::kRendezvous) != 0) [[unlikely]] {
    return false;
  }
  if (frame.type == wire::Type::send) [[likely]] {
    return take_whole_send(medium, frame, bytes);
  }
  if (frame.type == wire::Type::write) return take_whole_write(medium, frame, bytes);
  if (frame.type != wire::Type::ack || frame.size != 0) return false;
  if (acknowledge(frame.placed)) medium.consume_frame(sizeof frame, frame);
  return true;
}

template <typename M>
[[gnu::always_inline]] inline bool Protocol<M>::take_whole_send(M& medium, const wire::Frame& frame,
                                                                Bytes bytes) {
  const Work& receive = work_.receives.front();
  if (sizeof frame + frame.size > bytes.size() || work_.receives.empty() || frame.size > receive.length ||
      !keys_.surely_writable(receive)) [[unlikely]] {
    return false;
  }
  if (!acknowledge(frame.placed)) [[unlikely]] {
    return true;
  }
  place(pointer(receive.segments()[0].address), bytes.data() + sizeof frame, frame.size);
  count_request(medium, frame);
  medium.consume_frame(sizeof frame + frame.size, frame);
  work_.complete_message(frame.size, (frame.flags & wire::kSolicited) != 0);
  return true;
}

template <typename M>
[[gnu::always_inline]] inline bool Protocol<M>::take_whole_write(M& medium, const wire::Frame& frame,
                                                                 Bytes bytes) {
  wire::Target target;
  constexpr std::size_t kHeadSize = sizeof frame + sizeof target;
  if (kHeadSize + frame.size > bytes.size()) return false;
  std::memcpy(&target, &bytes[sizeof frame], sizeof target);
  if (target.key != recent_.key || frame.size == 0 || checked_at_ != keys_.revocations() ||
      !within(target.address, frame.size, recent_.origin, recent_.length)) [[unlikely]] {
    return false;
  }
  if (!acknowledge(frame.placed)) [[unlikely]] {
    return true;
  }
  place(pointer(recent_.local_address(target.address)), bytes.data() + kHeadSize, frame.size);
  count_request(medium, frame);
  medium.consume_frame(kHeadSize + frame.size, frame);
  work_.on_accessed(frame.size, 0);
  return true;
}

template <typename M>
bool Protocol<M>::receive(int most_frames) {
  plain_ = false;
  if (checked_at_ != keys_.revocations() && !still_allowed()) [[unlikely]] {
    return true;
  }
  bool found = false;
  for (std::size_t spent = 0; most_frames > 0 && intake_ < Intake::stalled; --most_frames) {
    if (spent >= kTurnBytes) [[unlikely]] {
      medium_.schedule();
      break;
    }
    if (payload_left_ == 0) {
      Bytes bytes = medium_.window(sizeof(wire::Frame));
      if (bytes.empty()) break;
      wire::Head head;
      std::memcpy(&head.frame, bytes.data(), sizeof head.frame);
      spent += std::size_t{kFrameCost} + head.frame.size;
      if (between_requests() && take_whole(medium_, head.frame, bytes)) {
        note_traffic(head.frame);
        if (!open_) return true;
        found = true;
        continue;
      }
      const std::size_t size = wire::head_size(head.frame);
      if (size > sizeof head.frame) {
        bytes = medium_.window(size);
        if (bytes.empty()) break;
        std::memcpy(&head.target, &bytes[sizeof head.frame], sizeof head.target);
        if (size == sizeof head)
          std::memcpy(&head.operands, &bytes[offsetof(wire::Head, operands)], sizeof head.operands);
      }
      if (!take_head(head)) return true;
      medium_.consume(size);
      found = true;
    } else {
      spent += payload_left_;
    }
    const std::uint32_t before = payload_left_;
    if (!take_payload()) return found || payload_left_ != before;
    found = true;
    medium_.consume_frame(0, request_.frame);
    if (filling_ != nullptr && filling_->left() == 0 &&
        !(filling_ == &request_sink_ ? finish_request() : finish_response()))
      return true;
  }
  return found;
}

// False if the frame must stay in the medium, or the link has ended.
template <typename M>
[[gnu::noinline]] bool Protocol<M>::take_head(const wire::Head& head) {
  using wire::Type;
  const wire::Frame& frame = head.frame;
  const bool rendezvous = (frame.flags & wire::kRendezvous) != 0;
  if (frame.type < Type::send || frame.type > Type::credit) return violation("a frame of an unknown type");
  if (frame.size > (rendezvous ? M::kLimits.accepted_rendezvous_payload : M::kLimits.accepted_payload) ||
      (frame.type > Type::response && frame.size != 0)) {
    return violation("a frame of a wrong length");
  }
  if (!acknowledge(frame.placed)) return false;

  filling_ = nullptr;
  if (frame.type <= Type::more) [[likely]] {
    if (intake_ == Intake::open) [[likely]] {
      if ((frame.type == Type::more) != (request_sink_.left() != 0))
        return violation("the parts of a message out of order");
      if (frame.type != Type::more && !begin_request(head)) return false;
      if (frame.size > request_sink_.left()) return violation("more payload than the message's length");
      filling_ = &request_sink_;
    }
  } else if (frame.type == Type::response) {
    if (!begin_response(frame)) return false;
    filling_ = &response_sink_;
  } else if (!take_signal(frame)) {
    return false;
  }

  payload_left_ = rendezvous ? 0 : frame.size;
  if (!rendezvous || filling_ == nullptr) return open_;
  if constexpr (SharedMemoryMedium<M>) {
    if (std::exchange(filling_, nullptr) == &response_sink_) return violation("a rendezvous response");
    intake_ = Intake::fetching;
    fetch_size_ = frame.size;
    const Fetch outcome = medium_.fetch(request_sink_, head.operands.first, frame.size);
    return open_ && (outcome == Fetch::pending || end_rendezvous(outcome));
  }
  return violation("a rendezvous payload");
}

// False if the link has ended.
template <typename M>
bool Protocol<M>::take_signal(const wire::Frame& frame) {
  switch (frame.type) {
    case wire::Type::pause:
      paused_ = true;
      return true;
    case wire::Type::resume:
      rewind();
      [[fallthrough]];
    case wire::Type::credit:
      credits_.set(frame.length);
      return true;
    case wire::Type::rewound:
      if (intake_ != Intake::rewinding) return violation("a repetition that was not asked for");
      intake_ = Intake::open;
      return true;
    case wire::Type::want_credit:
      // Otherwise the resume is the answer.
      if (intake_ == Intake::open) grant_credit(true);
      return true;
    case wire::Type::bye:
      take_bye(frame);
      return false;
    default:
      return true;
  }
}

template <typename M>
bool Protocol<M>::end_rendezvous(Fetch outcome) {
  intake_ = Intake::open;
  if (checked_at_ != keys_.revocations() && !still_allowed()) return false;
  if (outcome == Fetch::failed) {
    request_sink_.open(nullptr, 0);
    ask_again(wire::kUnlimited);
    return true;
  }
  request_sink_.filled(fetch_size_);
  return request_sink_.left() != 0 || finish_request();
}

// Returns whether the frame is complete.
template <typename M>
inline bool Protocol<M>::take_payload() {
  while (payload_left_ > 0) {
    std::uint32_t size = filling_ != nullptr ? medium_.receive_into(*filling_, payload_left_) : 0;
    if (size == 0) {
      const Bytes bytes = medium_.window(1);
      if (bytes.empty()) return false;
      size = static_cast<std::uint32_t>(std::min<std::size_t>(bytes.size(), payload_left_));
      if (filling_ != nullptr) filling_->write(bytes.data(), size);
      medium_.consume(size);
    }
    payload_left_ -= size;
  }
  return true;
}

template <typename M>
inline bool Protocol<M>::have_receive() {
  if (!work_.receives.empty()) [[likely]] {
    return true;
  }
  if (work_.take_shared_receive(WorkOwner::kOldestSlot)) return open_;
  if (!open_) return false;
  intake_ = Intake::stalled;
  work_.announces_receives = true;
  idle_turns_ = 0;
  medium_.defer();
  return false;
}

template <typename M>
inline bool Protocol<M>::begin_request(const wire::Head& head) {
  using wire::Type;
  const wire::Frame& frame = head.frame;
  if (frame.length > wire::kMostMessage) return violation("a message longer than the limit");
  request_.frame = frame;
  if (frame.type == Type::send) [[likely]] {
    return begin_send(head);
  }
  request_sink_.open(nullptr, 0);
  if (frame.type == Type::nothing) return true;
  request_.target = head.target;
  if (frame.type == Type::send_invalidate) return begin_send(head);
  if (frame.type >= Type::read) return run_read_or_atomic(head);

  if (frame.type == Type::write_immediate && !have_receive()) return false;
  // As on a device, an empty write names no memory.
  if (frame.length == 0) return true;
  const Grant* const grant = reach(head.target, frame.length, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  if (grant == nullptr) return false;
  if (!grant->is_window() && grant->region->writable) recent_ = *grant;
  request_target_ = {grant->local_address(head.target.address), frame.length, grant->key};
  request_sink_.open(&request_target_, frame.length);
  return true;
}

template <typename M>
inline bool Protocol<M>::begin_send(const wire::Head& head) {
  if (!have_receive()) return false;
  const Work& receive = work_.receives.front();
  if (head.frame.length > receive.length) [[unlikely]] {
    return fail_receive(DAT_DTO_ERR_LOCAL_LENGTH, "a message of " + std::to_string(head.frame.length) +
                                                      " bytes met a receive of " +
                                                      std::to_string(receive.length));
  }
  if (!keys_.writable(receive, head.frame.length)) [[unlikely]] {
    return fail_receive(DAT_DTO_ERR_LOCAL_PROTECTION,
                        "a message met a receive whose LMR was freed, or whose memory is read-only");
  }
  if (head.frame.type == wire::Type::send_invalidate && !keys_.may_invalidate(request_.target.key, id_))
      [[unlikely]] {
    return fail(0, "the peer tried to invalidate a key that was not bound for it", DAT_DTO_ERR_REMOTE_ACCESS);
  }
  request_sink_.open(receive.segments().data(), head.frame.length);
  return true;
}

template <typename M>
const Grant* Protocol<M>::reach(const wire::Target& target, std::uint32_t length, std::uint32_t right) {
  const char* why = nullptr;
  if (const Grant* const grant =
          keys_.check(target.key, target.address, length, right, work_.zone, id_, why)) {
    if constexpr (SharedMemoryMedium<M>) medium_.on_granted(*grant);
    return grant;
  }
  transmit();  // the reads before it still succeed
  fail(0, std::string("refused an access by the peer: ") + why, DAT_DTO_ERR_REMOTE_ACCESS);
  return nullptr;
}

template <typename M>
bool Protocol<M>::run_read_or_atomic(const wire::Head& head) {
  const wire::Frame& frame = head.frame;
  if (responses_.size() >= wire::kMostReads) return violation("too many reads at once");
  if (frame.size != 0) return violation("a read or an atomic with a payload");
  const bool atomic = frame.type != wire::Type::read;
  Response response{head.target, atomic ? std::uint32_t{sizeof(std::uint64_t)} : frame.length, atomic};
  std::byte* address = nullptr;
  if (response.length > 0) {
    const Grant* const grant = reach(head.target, response.length,
                                     atomic ? kRemoteAtomic : std::uint32_t{DAT_MEM_PRIV_REMOTE_READ_FLAG});
    if (grant == nullptr) return false;
    address = pointer(grant->local_address(head.target.address));
  }
  if (atomic && reinterpret_cast<std::uintptr_t>(address) % sizeof(std::uint64_t) != 0) {
    return fail(0, "the peer's atomic is not aligned to 8 bytes", DAT_DTO_ERR_REMOTE_RESPONDER);
  }
  std::uint64_t& old = responses_.emplace_back(response).target.address;
  if (!atomic) return true;
  const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(address));
  if (frame.type == wire::Type::fetch_add) {
    old = word.fetch_add(head.operands.first);
  } else {
    old = head.operands.first;
    word.compare_exchange_strong(old, head.operands.second);
  }
  return true;
}

template <typename M>
[[gnu::always_inline]] inline void Protocol<M>::count_request(M& medium, const wire::Frame& frame) {
  ++placed_;
  if constexpr (SharedMemoryMedium<M>) medium.on_placed(placed_);
  unreported_flags_ |= frame.flags;
  idle_turns_ = 0;
}

template <typename M>
inline bool Protocol<M>::finish_request() {
  using wire::Type;
  const wire::Frame& frame = request_.frame;
  filling_ = nullptr;
  count_request(medium_, frame);
  note_traffic(frame);
  Arrival arrival{.length = frame.length, .solicited = (frame.flags & wire::kSolicited) != 0};
  if (frame.type == Type::send_invalidate) {
    arrival.kind = Arrival::Kind::invalidation;
    arrival.value = request_.target.key;
    keys_.invalidate(request_.target.key);
  } else if (frame.type == Type::write_immediate) {
    arrival.kind = Arrival::Kind::immediate;
    arrival.value = request_.target.immediate;
  } else if (frame.type != Type::send) {
    if (frame.type == Type::write) work_.on_accessed(frame.length, 0);
    return true;
  }
  work_.complete_receive(arrival);
  return open_;
}

template <typename M>
bool Protocol<M>::begin_response(const wire::Frame& frame) {
  if (response_sink_.left() == 0) {
    while (answered_ != acked_ && !awaits_response(work_.requests.at(answered_).op)) ++answered_;
    if (answered_ == acked_) return violation("a response to nothing");
    const Work& read = work_.requests.at(answered_);
    if (!keys_.writable(read, read.length)) {
      return fail_request(answered_, DAT_DTO_ERR_LOCAL_PROTECTION,
                          "a read's LMR was freed, or its memory is read-only");
    }
    response_sink_.open(read.segments().data(), read.length);
  }
  return frame.size <= response_sink_.left() || violation("a response longer than the read");
}

template <typename M>
bool Protocol<M>::finish_response() {
  filling_ = nullptr;
  ++answered_;
  --reads_out_;
  return complete_acknowledged();
}

// Memory was freed since the last turn. A message that is half placed must not go on into it.
template <typename M>
bool Protocol<M>::still_allowed() {
  checked_at_ = keys_.revocations();
  recent_ = {};
  if (response_sink_.left() != 0 && !keys_.registered(work_.requests.at(answered_))) {
    return fail_request(answered_, DAT_DTO_ERR_LOCAL_PROTECTION, "a read's LMR was freed");
  }
  if (request_sink_.left() == 0) return true;
  if (request_.frame.type >= wire::Type::write) {
    return reach(request_.target, request_.frame.length, DAT_MEM_PRIV_REMOTE_WRITE_FLAG) != nullptr;
  }
  return keys_.registered(work_.receives.front()) ||
         fail_receive(DAT_DTO_ERR_LOCAL_PROTECTION, "a receive's LMR was freed while a message was arriving");
}

template <typename M>
bool Protocol<M>::fail_receive(DAT_DTO_COMPLETION_STATUS status, std::string_view reason) {
  work_.complete_receive({status});
  return fail(0, reason, DAT_DTO_ERR_REMOTE_RESPONDER);
}

template <typename M>
void Protocol<M>::stop_stalling() {
  if (intake_ != Intake::stalled) return;
  intake_ = Intake::paused;
  signals_ |= kPause;
  work_.on_starving(true);
  peer_credits_.on_overrun(placed_);
}

template <typename M>
bool Protocol<M>::use_new_receive() {
  if (intake_ == Intake::stalled) {
    intake_ = Intake::open;
    medium_.schedule();
  } else if (intake_ == Intake::owing) {
    grant_credit(false);
  } else if (const std::uint32_t receives = intake_ == Intake::paused ? work_.claim_receives() : 0) {
    ask_again(receives);
  }
  return signals_ != 0 && send_frames();
}

template <typename M>
void Protocol<M>::grant_credit(bool promptly) {
  const std::uint32_t receives = work_.claim_receives();
  intake_ = receives == 0 ? Intake::owing : Intake::open;
  work_.on_starving(receives == 0);
  if (receives == 0) {
    work_.announces_receives = true;
    return;
  }
  granted_ = peer_credits_.grant(receives, promptly);
  signals_ |= kCredit;
}

// Has the peer send again, from the first request that was not placed.
template <typename M>
void Protocol<M>::ask_again(std::uint32_t credit) {
  intake_ = Intake::rewinding;
  work_.on_starving(false);
  granted_ = credit;
  signals_ |= kResume;
}

template <typename M>
void Protocol<M>::take_bye(const wire::Frame& bye) {
  if (!acknowledge(bye.placed)) return;
  const bool request_failed = acked_ != work_.requests.tail();
  if (bye.status == DAT_DTO_ERR_REMOTE_ACCESS && request_failed) {
    fail_request(acked_, DAT_DTO_ERR_REMOTE_ACCESS,
                 "the peer refused an access: the key, range, rights or zone is wrong");
  } else if (bye.status == DAT_DTO_ERR_REMOTE_RESPONDER && request_failed) {
    fail_request(acked_, DAT_DTO_ERR_REMOTE_RESPONDER,
                 "the peer could not take a request: its receive was too short, freed or read-only, or an "
                 "atomic was unaligned");
  } else if (bye.status != 0) {
    fail(0, "the peer ended the connection after an error of its own");
  } else {
    stop();
    owner_.on_ended(ending_of(Fact::peer_closed, 0, "the peer disconnected"));
  }
}

}  // namespace redat::ia::emulation
