// Our side of the Protocol: requests and their completion, responses, and acknowledgements.
#include <cerrno>

#include "ia/soft/protocol/protocol.h"

namespace redat::ia::soft {
namespace {

// By Op.
constexpr std::array kFrameTypes{
    wire::Type::send, wire::Type::send_invalidate, wire::Type::write,        wire::Type::write_immediate,
    wire::Type::read, wire::Type::fetch_add,       wire::Type::compare_swap, wire::Type::nothing};

bool awaits_response(Op op) { return op == Op::read || op == Op::fetch_add || op == Op::compare_swap; }
bool takes_receive(Op op) { return op == Op::send || op == Op::send_invalidate || op == Op::write_immediate; }

}  // namespace

void Protocol::start() {
  next_ = acked_ = answered_ = ahead_mark_ = base_ = work_.requests.head();
  receives_base_ = static_cast<std::uint16_t>(work_.receives.head());
  open_ = between_requests_ = true;
  work_.announces_receives = false;
}

void Protocol::stop() {
  open_ = between_requests_ = false;
  work_.announces_receives = true;
}

// Responses and requests take turns, or a peer that keeps reading would starve our sends.
std::size_t Protocol::transmit(std::size_t budget) {
  bytes_put_ = 0;
  for (bool sent = true; sent && bytes_put_ < budget;) {
    sent = open_ && !responses_.empty() && send_response();
    sent |= open_ && next_ != work_.requests.tail() && send_request_part();
  }
  if (open_ && must_ack_) send_ack(0);
  return bytes_put_;
}

bool Protocol::put(const wire::Head& head, Cursor& payload) {
  if (!medium_.put(head, payload)) return false;
  bytes_put_ += wire::kHeldCost + head.frame.size;
  on_reported();
  must_ack_ = false;
  return true;
}

bool Protocol::send_ack(std::uint8_t flags) {
  Cursor none;
  return put({ack(flags), {}, {}}, none);
}

// The key is checked again for each part, since the application may have freed the memory meanwhile.
bool Protocol::send_response() {
  const Response& response = responses_.front();
  const std::uint32_t size =
      std::min(response.length - response_offset_, medium_.largest_part(response.length));
  Segment segment{reinterpret_cast<std::uintptr_t>(&response.target.address), size, 0};
  if (!response.atomic && size > 0) {
    const char* why = nullptr;
    const Grant* const grant = keys_.check(response.target.key, response.target.address, response.length,
                                           DAT_MEM_PRIV_REMOTE_READ_FLAG, work_.zone, id_, why);
    if (grant == nullptr) {
      fail(0, "memory was freed while the peer was reading it");
      return false;
    }
    segment.address = grant->local_address(response.target.address) + response_offset_;
  }
  Cursor payload(&segment);
  if (!put({frame(wire::Type::response, 0, size, response.length), {}, {}}, payload)) return false;
  work_.on_accessed(0, size);
  response_offset_ += size;
  if (response_offset_ == response.length) {
    response_offset_ = 0;
    responses_.erase(responses_.begin());
  }
  return true;
}

bool Protocol::may_start(const Work& work) const {
  return reads_out_ == 0 ||
         (!work.is_fenced() && (!awaits_response(work.op) || reads_out_ < wire::kMostReads));
}

// How many more bytes may be sent without a credit. Placed requests leave `ahead_` in batches, at
// `ahead_mark_`, so that no size need be kept for each request. The loop's second round clears a batch that
// is already placed too.
std::uint32_t Protocol::room_ahead_of_receives() {
  if (credits() >= 0) ahead_ = ahead_before_mark_ = 0;
  for (int step = 0;
       step < 2 && (ahead_before_mark_ == 0 || static_cast<std::int32_t>(acked_ - ahead_mark_) >= 0);
       ++step) {
    ahead_ -= ahead_before_mark_;
    ahead_before_mark_ = ahead_;
    ahead_mark_ = offset_ == 0 ? next_ : next_ + 1;
  }
  return wire::kMostHeld - ahead_;
}

bool Protocol::send_request_part() {
  const Work& work = work_.requests.at(next_);
  const bool starts = offset_ == 0;
  if (starts && !may_start(work)) return false;
  if (!keys_.registered(work)) [[unlikely]] {
    // Completions are in order, so it fails only once the requests before it have completed.
    if (next_ == work_.requests.head())
      fail_request(next_, DAT_DTO_ERR_LOCAL_PROTECTION, "a request's LMR was freed before it was sent");
    return false;
  }
  const std::uint32_t payload = awaits_response(work.op) ? 0 : work.length;
  std::uint32_t size = std::min(payload - offset_, medium_.largest_part(payload));
  const int new_messages = starts && takes_receive(work.op) ? 1 : 0;
  const bool ahead = credits() < new_messages;
  if (ahead) {
    // On an SRQ the peer takes a receive only when a message's first part arrives. So a large message starts
    // with whatever fits.
    const std::uint32_t room = room_ahead_of_receives();
    if (room < wire::kHeldCost + std::min(size, wire::kMostHeld / 4)) {
      asked_ = asked_ || send_ack(wire::kAckNow);
      return false;
    }
    size = std::min(size, room - wire::kHeldCost);
  }

  if (starts) source_ = Cursor(work.segments().data());
  wire::Head head;
  head.frame = frame(starts ? kFrameTypes[static_cast<std::size_t>(work.op)] : wire::Type::more,
                     flags_of(work), size, work.length);
  // Fields that the operation does not use hold leftovers, which stay off the wire.
  head.target = {work.op > Op::send_invalidate && work.op < Op::bind ? work.remote_address : 0,
                 work.op != Op::send ? work.remote_key : 0,
                 work.op == Op::write_immediate ? work.immediate : 0};
  if (work.op == Op::fetch_add || work.op == Op::compare_swap) head.operands = {work.operand, work.swap};
  if (!put(head, source_)) return false;
  asked_ = false;
  if (ahead) ahead_ += wire::kHeldCost + size;
  messages_sent_ = static_cast<std::uint16_t>(messages_sent_ + new_messages);
  offset_ += size;
  if (offset_ == payload) {
    offset_ = 0;
    ++next_;
    if (awaits_response(work.op)) ++reads_out_;
  }
  return true;
}

std::uint32_t Protocol::first_without_receive() const {
  std::uint32_t sequence = offset_ == 0 ? next_ : next_ + 1;
  for (int ahead = -credits(); ahead > 0 && sequence != acked_;)
    ahead -= takes_receive(work_.requests.at(--sequence).op) ? 1 : 0;
  return sequence == next_ + 1 ? next_ : sequence;
}

// Advances `answered_` up to the first read or atomic. The peer counts those as placed when it starts to
// respond, but they complete only once their data has arrived.
void Protocol::find_answered() {
  while (answered_ != acked_ && !awaits_response(work_.requests.at(answered_).op)) ++answered_;
}

void Protocol::complete_unsent() {
  acked_ = answered_ = ++next_;
  ++base_;
  work_.complete(next_, 0);
}

void Protocol::take_bye(std::uint32_t placed, std::uint32_t status) {
  peer_placed_ = placed;
  settle();
  if (!open_) return;
  const bool request_failed = acked_ != work_.requests.tail();
  if (status == DAT_DTO_ERR_REMOTE_ACCESS && request_failed) {
    fail_request(acked_, DAT_DTO_ERR_REMOTE_ACCESS,
                 "the peer refused an access: the key, range, rights or zone is wrong");
  } else if (status == DAT_DTO_ERR_REMOTE_RESPONDER && request_failed) {
    fail_request(acked_, DAT_DTO_ERR_REMOTE_RESPONDER,
                 "the peer could not take a request: its receive was too short, freed or read-only, or an "
                 "atomic was unaligned");
  } else if (status != 0) {
    fail(0, "the peer ended the connection after an error of its own");
  } else {
    stop();
    ending_ = ending_of(EndReason::peer_closed, 0, "the peer disconnected");
  }
}

void Protocol::on_peer_died(std::uint32_t placed_before) {
  peer_placed_ = placed_before - base_;
  fail(ECONNRESET, "the peer's process died, or exited without disconnecting");
}

// Fails the request with `status`, and ends the link. Earlier requests that are still outstanding, such as
// reads without their data, are flushed.
void Protocol::fail_request(std::uint32_t sequence, DAT_DTO_COMPLETION_STATUS status,
                            std::string_view reason) {
  if (!end_with(0, reason, wire::kBroken)) return;
  while (work_.requests.head() != sequence) work_.complete_request(DAT_DTO_ERR_FLUSHED);
  work_.complete_request(status);
}

// Stops the protocol with a failure, after reporting what has succeeded. Returns false if the link had
// already ended, or ended during that report.
bool Protocol::end_with(int status, std::string_view reason, std::uint16_t bye_status) {
  if (open_) settle();
  if (!open_) return false;
  stop();
  bye_status_ = bye_status;
  ending_ = ending_of(EndReason::failed, status, reason);
  return true;
}

void Protocol::violation(const char* what) {
  fail(EPROTO, std::string("the peer broke the protocol: it sent ") + what);
}

}  // namespace redat::ia::soft
