// The Protocol's input: the peer's frames. Every byte is untrusted, so a head is copied before it is checked,
// and a violation ends only this link.
#include <atomic>

#include "ia/soft/protocol/protocol.h"

namespace redat::ia::soft {

using wire::Type;

void Protocol::take(Bytes bytes) {
  check_revocations();
  while (open_ && !bytes.empty()) {
    if (payload_left_ != 0) {
      const std::size_t size = std::min<std::size_t>(bytes.size(), payload_left_);
      take_payload(bytes.first(size));
      bytes = bytes.subspan(size);
      continue;
    }
    if (bytes.size() >= sizeof(wire::Frame)) {
      const auto frame = load<wire::Frame>(bytes.data());
      const std::size_t head_size = wire::head_size(frame);
      const std::uint64_t size = std::uint64_t{head_size} + frame.size;
      if (size <= bytes.size() && take_whole(frame, bytes.data(), bytes.data() + head_size)) {
        bytes = bytes.subspan(head_size + frame.size);
        continue;
      }
    }
    // The frame's first part tells how long its head is.
    const auto wanted = [this] {
      return head_bytes_ < sizeof(wire::Frame) ? sizeof(wire::Frame) : wire::head_size(arriving_.frame);
    };
    const std::size_t size = std::min(bytes.size(), wanted() - head_bytes_);
    std::memcpy(reinterpret_cast<std::byte*>(&arriving_) + head_bytes_, bytes.data(), size);
    bytes = bytes.subspan(size);
    head_bytes_ += static_cast<std::uint32_t>(size);
    if (head_bytes_ == wanted()) {
      head_bytes_ = 0;
      take_head(arriving_);
    }
    review();
  }
}

// Recomputes whether take_whole() may be used.
void Protocol::review() {
  between_requests_ = open_ && !holding_ && (head_bytes_ | payload_left_ | request_left_) == 0;
}

void Protocol::take_head(const wire::Head& head) {
  const wire::Frame& frame = head.frame;
  if (frame.type < Type::send || frame.type > Type::bye) return violation("a frame of an unknown type");
  if (frame.type > Type::response && frame.size != 0) return violation("a frame of a wrong length");
  if (frame.type == Type::bye) return take_bye(frame.placed, frame.length);
  note_counts(frame);
  if (frame.type == Type::ack) {
    must_ack_ |= (frame.flags & wire::kAckNow) != 0;
    return;
  }
  settle();  // from here on, the receive at the front is this request's
  if (!open_) return;
  frame.type == Type::response ? begin_response(frame) : take_request_head(head);
  if (!open_) return;
  payload_left_ = frame.size;
  if (frame.size == 0) after_payload(0);
}

void Protocol::take_request_head(const wire::Head& head) {
  const wire::Frame& frame = head.frame;
  const bool starts = frame.type != Type::more;
  if (starts == (request_left_ != 0)) return violation("the parts of a message out of order");
  if (starts && frame.length > wire::kMostMessage) return violation("a message longer than the limit");
  if (starts) request_left_ = wire::payload_of(frame);
  if (frame.size > request_left_) return violation("more payload than the message's length");
  if (starts && !holding_ && !begin_request(head) && open_) set_holding(true);
  route_ = holding_ ? Route::held : Route::request;
  if (!holding_) return;
  if (held_.size() + (starts ? sizeof head : 0) + frame.size > wire::kMostHeld)
    return violation("too much ahead of the receives");
  if (starts) store(held_.append(sizeof head), head);
}

void Protocol::take_payload(Bytes bytes) {
  const auto size = static_cast<std::uint32_t>(bytes.size());
  if (route_ == Route::held) {
    copy_bytes(held_.append(size), bytes.data(), size);
  } else {
    sink().write(bytes.data(), size);
  }
  after_payload(size);
}

std::uint32_t Protocol::direct_size() {
  check_revocations();
  return open_ && route_ != Route::held ? payload_left_ : 0;
}

void Protocol::on_direct(std::uint32_t size) {
  sink().filled(size);
  after_payload(size);
}

void Protocol::after_payload(std::uint32_t size) {
  payload_left_ -= size;
  if (route_ != Route::response) request_left_ -= size;
  if (route_ == Route::request && request_left_ == 0) finish_request();
  if (route_ == Route::response && response_sink_.left() == 0) {
    ++answered_;
    --reads_out_;
  }
  review();
}

void Protocol::set_holding(bool holding) {
  holding_ = work_.announces_receives = holding;
  work_.on_starving(holding);
  if (holding) return;
  held_.shrink();
  must_ack_ = true;  // the rest of a message may be waiting for the new count
}

void Protocol::receive_posted() {
  check_revocations();
  while (open_ && !held_.empty()) {
    const auto head = load<wire::Head>(held_.bytes().data());
    const bool begun = begin_request(head);
    if (!open_) return;
    work_.on_starving(!begun);  // datctl times each message's wait from when it came to the front
    if (!begun) return;
    held_.consume(sizeof head);
    // Only the last held request can be incomplete. The rest of its payload then goes straight to the sink.
    const auto size = static_cast<std::uint32_t>(std::min<std::size_t>(request_sink_.left(), held_.size()));
    if (size != 0) request_sink_.write(held_.bytes().data(), size);
    held_.consume(size);
    if (request_sink_.left() == 0) finish_request();
  }
  if (!open_ || !holding_) return;
  set_holding(false);
  if (route_ == Route::held) route_ = Route::request;
  review();
}

// Points the sink at the request's memory. False if it needs a receive and there is none.
bool Protocol::begin_request(const wire::Head& head) {
  const Type type = head.frame.type;
  const bool is_send = type == Type::send || type == Type::send_invalidate;
  if ((is_send || type == Type::write_immediate) && work_.receives.empty() &&
      !work_.take_shared_receive(WorkOwner::kOldestSlot))
    return false;
  request_ = head;
  request_sink_.open(nullptr, 0);
  if (is_send) {
    begin_send(head);
  } else if (type >= Type::read) {
    run_read_or_atomic(head);
  } else if (wire::payload_of(head.frame) != 0) {  // as on a device, an empty write names no memory
    const Grant* const grant = reach(head.target, head.frame.length, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
    if (grant == nullptr) return true;
    if (!grant->is_window() && grant->region->writable) recent_ = *grant;
    request_target_ = {grant->local_address(head.target.address), head.frame.length, grant->key};
    request_sink_.open(&request_target_, head.frame.length);
  }
  return true;
}

void Protocol::begin_send(const wire::Head& head) {
  const Work& receive = work_.receives.front();
  if (head.frame.length > receive.length) {
    return fail_receive(DAT_DTO_ERR_LOCAL_LENGTH, "a message of " + std::to_string(head.frame.length) +
                                                      " bytes met a receive of " +
                                                      std::to_string(receive.length));
  }
  if (!keys_.writable(receive, head.frame.length)) {
    return fail_receive(DAT_DTO_ERR_LOCAL_PROTECTION,
                        "a message met a receive whose LMR was freed, or whose memory is read-only");
  }
  if (head.frame.type == Type::send_invalidate && !keys_.may_invalidate(head.target.key, id_))
    return fail(0, "the peer tried to invalidate a key that was not bound for it", DAT_DTO_ERR_REMOTE_ACCESS);
  request_sink_.open(receive.segments().data(), head.frame.length);
}

const Grant* Protocol::reach(const wire::Target& target, std::uint32_t length, std::uint32_t right) {
  const char* why = nullptr;
  if (const Grant* const grant =
          keys_.check(target.key, target.address, length, right, work_.zone, id_, why)) {
    medium_.on_granted(*grant);
    return grant;
  }
  while (open_ && !responses_.empty() && send_response()) continue;  // the reads before it still succeed
  fail(0, std::string("refused an access by the peer: ") + why, DAT_DTO_ERR_REMOTE_ACCESS);
  return nullptr;
}

void Protocol::run_read_or_atomic(const wire::Head& head) {
  const wire::Frame& frame = head.frame;
  if (responses_.size() >= wire::kMostReads) return violation("too many reads at once");
  const bool atomic = frame.type != Type::read;
  const Response response{head.target, atomic ? std::uint32_t{sizeof(std::uint64_t)} : frame.length, atomic};
  std::byte* address = nullptr;
  if (response.length > 0) {
    const Grant* const grant = reach(head.target, response.length,
                                     atomic ? kRemoteAtomic : std::uint32_t{DAT_MEM_PRIV_REMOTE_READ_FLAG});
    if (grant == nullptr) return;
    address = pointer(grant->local_address(head.target.address));
  }
  if (atomic && reinterpret_cast<std::uintptr_t>(address) % sizeof(std::uint64_t) != 0)
    return fail(0, "the peer's atomic is not aligned to 8 bytes", DAT_DTO_ERR_REMOTE_RESPONDER);
  if (Offload* const device = keys_.offload();
      atomic && device != nullptr && device->does_atomics_of(*work_.zone)) {
    const std::optional<std::uint64_t> old = device->atomic(*work_.zone, head);
    if (!old) return fail(0, "the device failed the peer's atomic", DAT_DTO_ERR_REMOTE_RESPONDER);
    responses_.emplace_back(response).target.address = *old;
    return;
  }
  std::uint64_t& old = responses_.emplace_back(response).target.address;
  if (!atomic) return;
  const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(address));
  if (frame.type == Type::fetch_add) {
    old = word.fetch_add(head.operands.first);
  } else {
    old = head.operands.first;
    word.compare_exchange_strong(old, head.operands.second);
  }
}

void Protocol::finish_request() {
  const wire::Frame& frame = request_.frame;
  count_request(frame);
  Arrival arrival{.length = frame.length, .solicited = (frame.flags & wire::kSolicited) != 0};
  if (frame.type == Type::send_invalidate) {
    arrival.kind = Arrival::Kind::invalidation;
    arrival.value = request_.target.key;
    keys_.invalidate(request_.target.key);
  } else if (frame.type == Type::write_immediate) {
    arrival.kind = Arrival::Kind::immediate;
    arrival.value = request_.target.immediate;
  } else if (frame.type != Type::send) {
    if (frame.type == Type::write) written_ += frame.length;
    return;
  }
  work_.complete_receive(arrival);
}

// Runs after settle(), so `answered_` is the oldest read or atomic that still awaits its data.
void Protocol::begin_response(const wire::Frame& frame) {
  route_ = Route::response;
  if (response_sink_.left() == 0) {
    if (answered_ == acked_) return violation("a response to nothing");
    const Work& read = work_.requests.at(answered_);
    if (!keys_.writable(read, read.length))
      return fail_request(answered_, DAT_DTO_ERR_LOCAL_PROTECTION,
                          "a read's LMR was freed, or its memory is read-only");
    response_sink_.open(read.segments().data(), read.length);
  }
  if (frame.size > response_sink_.left()) violation("a response longer than the read");
}

// Checks again the memory of a half-placed message or response if any key has been revoked since the last
// check, so that nothing is written to a freed LMR.
void Protocol::check_revocations() {
  if (!open_ || std::exchange(checked_at_, keys_.revocations()) == keys_.revocations()) return;
  recent_ = {};
  if (response_sink_.left() != 0 && !keys_.registered(work_.requests.at(answered_)))
    return fail_request(answered_, DAT_DTO_ERR_LOCAL_PROTECTION, "a read's LMR was freed");
  if (request_sink_.left() == 0) return;
  if (request_.frame.type >= Type::write) {
    reach(request_.target, request_.frame.length, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  } else if (!keys_.registered(work_.receives.front())) {
    fail_receive(DAT_DTO_ERR_LOCAL_PROTECTION, "a receive's LMR was freed while a message was arriving");
  }
}

void Protocol::fail_receive(DAT_DTO_COMPLETION_STATUS status, std::string_view reason) {
  if (end_with(0, reason, DAT_DTO_ERR_REMOTE_RESPONDER)) work_.complete_receive({status});
}

}  // namespace redat::ia::soft
