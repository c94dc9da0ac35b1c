// An endpoint's data path: posting work, and turning its completion into events.
#include <cstring>

#include "dapl/call.h"
#include "dapl/endpoint.h"
#include "ia/log.h"

namespace redat::dapl {
namespace {

using ia::Op;

constexpr auto kUncounted = DCNT_EP_ALL_COUNTERS;
constexpr const char* kQueueFull = "the endpoint's queue is full";

struct OpInfo {
  bool stores_locally;
  std::uint32_t event;
  std::uint32_t operation;
  DAT_IB_EXT_TYPE extension;
  DAT_EP_COUNTERS posts, bytes;
};

// By ia::Op.
constexpr OpInfo kRequests[] = {
    {false, DAT_DTO_COMPLETION_EVENT, DAT_DTO_SEND, {}, DCNT_EP_POST_SEND, DCNT_EP_POST_SEND_DATA},
    {false, DAT_DTO_COMPLETION_EVENT, DAT_DTO_SEND, {}, DCNT_EP_POST_SEND, DCNT_EP_POST_SEND_DATA},
    {false, DAT_DTO_COMPLETION_EVENT, DAT_DTO_RDMA_WRITE, {}, DCNT_EP_POST_WRITE, DCNT_EP_POST_WRITE_DATA},
    {false, DAT_IB_DTO_EVENT, DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_RDMA_WRITE_IMMED, DCNT_EP_POST_WRITE_IMM,
     DCNT_EP_POST_WRITE_IMM_DATA},
    {true, DAT_DTO_COMPLETION_EVENT, DAT_DTO_RDMA_READ, {}, DCNT_EP_POST_READ, DCNT_EP_POST_READ_DATA},
    {true, DAT_IB_DTO_EVENT, DAT_IB_DTO_FETCH_ADD, DAT_IB_FETCH_AND_ADD, DCNT_EP_POST_FETCH_ADD, kUncounted},
    {true, DAT_IB_DTO_EVENT, DAT_IB_DTO_CMP_SWAP, DAT_IB_CMP_AND_SWAP, DCNT_EP_POST_CMP_SWAP, kUncounted},
    {false, DAT_RMR_BIND_COMPLETION_EVENT, DAT_DTO_BIND_MW, {}, kUncounted, kUncounted},
    {false, DAT_IB_DTO_EVENT, DAT_IB_DTO_SEND_UD, DAT_IB_UD_SEND, DCNT_EP_POST_SEND_UD,
     DCNT_EP_POST_SEND_UD_DATA},
};

// By ia::Arrival::Kind.
constexpr OpInfo kArrivals[] = {
    {true, DAT_DTO_COMPLETION_EVENT, DAT_DTO_RECEIVE, {}, DCNT_EP_RECV, DCNT_EP_RECV_DATA},
    {true, DAT_DTO_COMPLETION_EVENT, DAT_DTO_RECEIVE_WITH_INVALIDATE, {}, DCNT_EP_RECV, DCNT_EP_RECV_DATA},
    {true, DAT_IB_DTO_EVENT, DAT_IB_DTO_RECV_IMMED, DAT_IB_RDMA_WRITE_IMMED_DATA, DCNT_EP_RECV_RDMA_IMM,
     DCNT_EP_RECV_RDMA_IMM_DATA},
    {true, DAT_IB_DTO_EVENT, DAT_IB_DTO_RECV_UD, DAT_IB_UD_RECV, DCNT_EP_RECV_UD, DCNT_EP_RECV_UD_DATA},
};

const OpInfo& info_of(Op op) { return kRequests[static_cast<std::size_t>(op)]; }

// `value` is an invalidated key, or immediate data.
inline void fill_completion(DAT_EVENT& event, const OpInfo& info, DAT_EP_HANDLE endpoint,
                            const ia::Work& work, DAT_DTO_COMPLETION_STATUS status, std::uint32_t length,
                            std::uint32_t value) {
  DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
  data.ep_handle = endpoint;
  data.user_cookie.as_64 = work.cookie;
  data.status = status;
  data.transfered_length = status == DAT_DTO_SUCCESS ? length : 0;
  std::memcpy(&data.operation, &info.operation, sizeof data.operation);
  data.rmr_context = info.event == DAT_IB_DTO_EVENT ? 0 : value;
  if (info.event != DAT_IB_DTO_EVENT) [[likely]] {
    return;
  }
  DAT_IB_EXTENSION_EVENT_DATA extension{};
  extension.type = info.extension;
  extension.status = status == DAT_DTO_SUCCESS ? DAT_OP_SUCCESS : DAT_IB_OP_ERR;
  extension.val.immed.data = value;
  std::memcpy(event.event_extension_data, &extension, sizeof extension);
}

}  // namespace

[[gnu::noinline]] DAT_RETURN refuse_full_queue() {
  return refuse(ia::failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY), kQueueFull);
}

// While callers poll, reading the clock once a tick is as good.
inline void Endpoint::note_activity() {
  if (std::exchange(touched_at_, engine_->ticks()) != engine_->ticks() || !engine_->polling())
    connection_.published().touch();
}

[[gnu::noinline]] void Endpoint::check_unusual_request(Op op, std::uint32_t flags) {
  check_argument((flags & ~plain_request_flags_) == 0, 5,
                 "a completion flag is unknown, or the endpoint was not made with it");
  if (datagram_ != (op == Op::send_datagram)) {
    ia::fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE, "the operation does not suit the endpoint's service type");
  }
  if (!datagram_ && connection_.state() != cm::State::connected &&
      connection_.state() != cm::State::disconnected) {
    connection_.refuse("posting a request");
  }
  if (!request_evd_)
    ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_EVD_REQUEST, "the endpoint has no request EVD");
}

ia::Work* Endpoint::prepare(Op op, DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                            std::uint32_t flags) {
  // Suppressed requests may have finished without anyone having looked.
  if (requests.full()) [[unlikely]] {
    engine_->poll_for([this] { return !requests.full(); });
  }
  if (connection_.state() != cm::State::connected || (flags & ~plain_request_flags_) != 0 || datagram_ ||
      op == Op::send_datagram || !request_evd_) [[unlikely]] {
    check_unusual_request(op, flags);
  }
  if (requests.full()) return nullptr;
  ia::Work& work = requests.next();
  work.cookie = cookie.as_64;
  work.op = op;
  work.flags = static_cast<std::uint8_t>(flags);
  load_segments(ia(), zone, count, triplets, requests.max_segments(), info_of(op).stores_locally, work);
  if (work.length > max_length_) refuse_length();
  return &work;
}

void Endpoint::post() {
  const ia::Work& work = requests.next();
  const OpInfo& info = info_of(work.op);
  ++counters[info.posts];
  counters[info.bytes] += work.length;
  published_.requests_posted.add();
  requests.push();
  if (ia::Link* const link = connection_.link()) [[likely]] {
    link->request_posted();
  } else if (peers_) {
    peers_->datagrams().request_posted();
  } else {
    flush_queues();
  }
  note_activity();
}

DAT_RETURN Endpoint::post_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                                  std::uint32_t flags) {
  if (flags != 0) [[unlikely]] {
    const std::uint32_t allowed = DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
                                  (attributes_.recv_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG);
    check_argument((flags & ~allowed) == 0, 5, "a completion flag does not suit a receive on this endpoint");
  }
  if (srq_) ia::fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE, "the endpoint takes its receives from an SRQ");
  if (!receive_evd_)
    ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_EVD_RECV, "the endpoint has no receive EVD");
  if (receives.full()) return refuse_full_queue();
  ia::Work& work = receives.next();
  work.cookie = cookie.as_64;
  work.op = Op::receive;
  work.flags = static_cast<std::uint8_t>(flags);
  load_segments(ia(), zone, count, triplets, receives.max_segments(), true, work);
  ++counters[DCNT_EP_POST_RECV];
  counters[DCNT_EP_POST_RECV_DATA] += work.length;
  published_.receives_posted.add();
  receives.push();
  if (ia::Link* const link = connection_.link()) [[likely]] {
    link->receive_posted();
  } else if (peers_) {
    peers_->datagrams().receive_posted();
  } else if (connection_.state() == cm::State::disconnected) {
    flush_queues();
  }
  if (receives.size() > std::min(soft_watermark_, hard_watermark_)) check_watermarks();
  return DAT_SUCCESS;
}

DAT_RMR_CONTEXT Endpoint::bind(Rmr& rmr, Lmr* lmr, const ia::Binding& binding, DAT_RMR_COOKIE cookie,
                               std::uint32_t flags) {
  ia::Work* const work = prepare(Op::bind, 0, nullptr, cookie, flags);
  if (work == nullptr) ia::fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY, kQueueFull);
  if (rmr.zone() != zone) {
    ia::fail(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE,
             "the RMR and the endpoint are in different protection zones");
  }
  work->remote_address = reinterpret_cast<std::uintptr_t>(rmr.handle());
  DAT_RMR_CONTEXT key = 0;
  if (ia::Link* const link = connection_.link()) {
    key = link->bind(rmr.window(), binding);
    if (lmr != nullptr) {
      rmr.on_bound(*lmr, binding, key);
    } else {
      rmr.on_unbound();
    }
  }
  post();
  return key;
}

void Endpoint::hurry_requests() {
  if (ia::Link* const link = connection_.link(); link != nullptr && has_requests()) link->drain();
  engine_->poll_for([this] { return !has_requests(); });
}

void Endpoint::complete_request(DAT_DTO_COMPLETION_STATUS status) {
  const ia::Work& work = requests.front();
  published_.requests_completed.add();
  if (status == DAT_DTO_SUCCESS) [[likely]] {
    (info_of(work.op).stores_locally ? published_.bytes_received : published_.bytes_sent).add(work.length);
  } else if (status != DAT_DTO_ERR_FLUSHED) {
    published_.errors.add();
  }
  if ((status != DAT_DTO_SUCCESS || !work.has(DAT_COMPLETION_SUPPRESS_FLAG)) && !silenced_)
    report_request(work, status);
  requests.pop();
  // After a failure the link ends the connection itself, as broken.
  if (requests.empty() && status == DAT_DTO_SUCCESS) connection_.on_requests_done();
}

void Endpoint::report_request(const ia::Work& work, DAT_DTO_COMPLETION_STATUS status) {
  const OpInfo& info = info_of(work.op);
  Evd::Queued* const entry = request_evd_->reserve(info.event);
  if (entry == nullptr) return;
  if (work.op == Op::bind) [[unlikely]] {
    entry->event.event_data.rmr_completion_event_data = {
        reinterpret_cast<DAT_RMR_HANDLE>(work.remote_address), {.as_64 = work.cookie}, status};
  } else {
    fill_completion(entry->event, info, handle(), work, status, work.length, 0);
  }
  request_evd_->commit(status != DAT_DTO_SUCCESS || !work.has(DAT_COMPLETION_UNSIGNALLED_FLAG));
}

[[gnu::flatten]] void Endpoint::complete_receive(const ia::Arrival& arrival) {
  const ia::Work& work = receives.front();
  receives.pop();  // the entry stays in place until the next push
  const OpInfo& info =
      kArrivals[static_cast<std::size_t>(datagram_ ? ia::Arrival::Kind::datagram : arrival.kind)];
  published_.receives_completed.add();
  if (arrival.status == DAT_DTO_SUCCESS) [[likely]] {
    ++counters[info.posts];
    counters[info.bytes] += arrival.length;
    published_.bytes_received.add(arrival.length);
  } else if (arrival.status != DAT_DTO_ERR_FLUSHED) {
    published_.errors.add();
  }
  if (arrival.kind == ia::Arrival::Kind::invalidation) [[unlikely]] {
    const ia::EnsureLocked shared_state(ia().cm().lock);
    const auto found = ia().exposures.find(arrival.value);
    if (found != ia().exposures.end() && found->second->type() == Rmr::kType)
      static_cast<Rmr*>(found->second)->on_unbound();
  }

  Evd::Queued* const entry = silenced_ ? nullptr : receive_evd_->reserve(info.event);
  if (entry == nullptr) [[unlikely]] {
    if (srq_) srq_->on_reaped();
    return;
  }
  fill_completion(entry->event, info, handle(), work, arrival.status, arrival.length, arrival.value);
  entry->srq = srq_.handle();
  const bool quiet =
      work.has(DAT_COMPLETION_UNSIGNALLED_FLAG) ||
      ((attributes_.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0 && !arrival.solicited);
  receive_evd_->commit(!quiet || arrival.status != DAT_DTO_SUCCESS);
  note_activity();
}

[[gnu::noinline]] void Endpoint::flush_queues() {
  while (!requests.empty()) complete_request(DAT_DTO_ERR_FLUSHED);
  while (!receives.empty()) complete_receive({DAT_DTO_ERR_FLUSHED});
  if (srq_) srq_->give_up(claim_);
}

bool Endpoint::take_shared_receive(std::uint32_t slot) {
  if (!srq_ || silenced_ || !receive_evd_ || receives.full()) return false;
  // A datagram that finds no buffer is dropped, and a device has chosen the buffer already.
  const bool may_wait = !datagram_ && slot == kOldestSlot;
  if (!srq_->take(slot, may_wait ? &claim_ : nullptr, receives.next())) return false;
  published_.receives_posted.add();
  receives.push();
  check_watermarks();
  return !receives.empty();
}

std::uint32_t Endpoint::claim_receives() { return srq_ ? srq_->set_aside(claim_) : receives.size(); }

void Endpoint::on_shared_receive_posted() {
  if (ia::Link* const link = connection_.link()) link->receive_posted();
}

void Endpoint::set_watermarks(DAT_COUNT soft, DAT_COUNT hard) {
  attributes_.srq_soft_hw = soft;
  soft_watermark_ = static_cast<std::uint32_t>(soft);
  hard_watermark_ = static_cast<std::uint32_t>(hard);
  check_watermarks();
}

[[gnu::noinline]] void Endpoint::check_watermarks() {
  if (receives.size() > soft_watermark_) {
    soft_watermark_ = ~0U;
    ia().raise_async(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, handle(), DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  }
  if (receives.size() > hard_watermark_ && established_) {
    connection_.apply(
        cm::Cause::failed,
        ia::ending_of(ia::Fact::failed, 0, "the endpoint holds more receives than its hard watermark"));
  }
}

void Endpoint::on_datagram_dropped(const char* why) {
  published_.errors.add();
  ++ia().counters[DCNT_IA_DIAG_ERR_RQ_UDSDPRD];
  ia::log(ia::Level::debug, "endpoint ", connection_.published().id(), " dropped a datagram: ", why);
}

}  // namespace redat::dapl
