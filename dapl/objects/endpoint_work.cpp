// An endpoint's data path: posting work, and turning its completion into events.
#include <cstring>

#include "dapl/objects/endpoint.h"
#include "dapl/runtime/call.h"
#include "ia/os/log.h"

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

inline ia::Work& label(ia::Work& work, Op op, DAT_DTO_COOKIE cookie, std::uint32_t flags) {
  work.cookie = cookie.as_64;
  work.op = op;
  work.flags = static_cast<std::uint8_t>(flags);
  return work;
}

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

// Publishes the time of the endpoint's last activity, for datctl. While callers poll, the clock is read only
// once a tick.
inline void Endpoint::note_activity(bool by_caller) {
  if (touched_at_ != engine_->ticks()) [[unlikely]] {
    publish_activity(by_caller);
  }
}

[[gnu::noinline]] void Endpoint::publish_activity(bool by_caller) {
  touched_at_ = engine_->ticks() - (engine_->polling() ? 0 : 1);
  connection_.published().touch();
  if (by_caller) engine_->on_post();
}

// Lets the queue reuse its completed entries. The EVD makes events from those lazily (see Evd::Run), so it
// must make them now.
void Endpoint::free_entries(ia::WorkQueue& queue, const Use<Evd>& evd) {
  if (evd && queue.kept_from != queue.head()) evd->make_events();
  queue.kept_from = queue.head();
}

void Endpoint::check_request_flags(std::uint32_t flags, int position) const {
  check_argument((flags & ~plain_request_flags_) == 0, position,
                 "a completion flag is unknown, or the endpoint was not made with it");
}

[[gnu::noinline]] bool Endpoint::has_room_for_unusual(Op op, std::uint32_t flags) {
  // Suppressed requests may have finished without anyone having looked.
  if (requests.full()) engine_->take_turn();
  if (!requests.full() && requests.kept() >= requests.depth()) free_entries(requests, request_evd_);
  // Where the flags stand among the arguments of each operation's call, in the order of Op.
  constexpr std::array kPositions{5, 5, 6, 8, 6, 7, 8, 8, 7};
  check_request_flags(flags, kPositions.at(static_cast<std::size_t>(op)));
  if (datagram_ != (op == Op::send_datagram)) {
    ia::fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE, "the operation does not suit the endpoint's service type");
  }
  if (!datagram_ && connection_.state() != cm::State::connected &&
      connection_.state() != cm::State::disconnected) {
    connection_.refuse("posting a request");
  }
  if (!request_evd_)
    ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_EVD_REQUEST, "the endpoint has no request EVD");
  return !requests.full();
}

[[gnu::noinline]] void Endpoint::load_segments(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, bool writes,
                                               ia::WorkQueue& queue) {
  load_vector(ia().regions(), zone, writes, count, triplets, queue.max_segments(), queue.next());
  const bool is_read = writes && &queue == &requests;
  check_argument(!is_read || queue.next().segment_count <= ia().capabilities().max_read_segments, 2,
                 "the segment count is above max_iov_segments_per_rdma_read");
  if (count == 1) (writes ? recent_sink_ : recent_source_).remember(ia().regions(), *triplets, writes);
}

inline bool Endpoint::is_usual(Op op, std::uint32_t flags) const {
  return requests.kept() < short_requests_ && connection_.state() == cm::State::connected &&
         (flags & ~plain_request_flags_) == 0 && op != Op::send_datagram;
}

inline ia::Work* Endpoint::load_plain(Op op, DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                      DAT_DTO_COOKIE cookie, std::uint32_t flags) {
  const RecentRegion& recent = info_of(op).stores_locally ? recent_sink_ : recent_source_;
  if (count != 1 || triplets == nullptr || !is_usual(op, flags) || triplets->segment_length > max_length_ ||
      !recent.holds(ia().regions(), *triplets)) [[unlikely]] {
    return nullptr;
  }
  return &label(recent.load(*triplets, false, requests.next()), op, cookie, flags);
}

ia::Work* Endpoint::prepare(Op op, DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                            std::uint32_t flags) {
  if (ia::Work* const work = load_plain(op, count, triplets, cookie, flags)) [[likely]] {
    return work;
  }
  if (!is_usual(op, flags) && !has_room_for_unusual(op, flags)) return nullptr;
  load_segments(count, triplets, info_of(op).stores_locally, requests);
  if (requests.next().length > max_length_) refuse_length();
  return &label(requests.next(), op, cookie, flags);
}

inline void Endpoint::push_request(const ia::Work& work, Op op) {
  ++counters[info_of(op).posts];
  counters[info_of(op).bytes] += work.length;
  published_.requests_posted.add();
  requests.push();
}

void Endpoint::post(const ia::Work& work, Op op) {
  push_request(work, op);
  if (connection_.link() != nullptr) [[likely]] {
    start_request(&work);
    return;
  }
  peers_ ? peers_->datagrams().request_posted() : flush_queues();
  note_activity(true);
}

Shortcut<const ia::Work> Endpoint::push_plain_send(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                                   DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  const ia::Work* const work = load_plain(Op::send, count, triplets, cookie, bits(flags));
  if (work == nullptr) return {};
  push_request(*work, Op::send);
  return {true, work};
}

Shortcut<const ia::Work> Endpoint::push_plain_write(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                                    DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                                    DAT_COMPLETION_FLAGS flags) {
  ia::Work* const work =
      remote != nullptr ? load_plain(Op::write, count, triplets, cookie, bits(flags)) : nullptr;
  if (work == nullptr) return {};
  work->remote_address = remote->virtual_address;
  work->remote_key = remote->rmr_context;
  push_request(*work, Op::write);
  return {true, work};
}

// Only for a connected endpoint, which always has a link.
DAT_RETURN Endpoint::start_request(const ia::Work* work) {
  connection_.link()->request_posted(*work);
  note_activity(true);
  return DAT_SUCCESS;
}

Shortcut<const ia::Work> Endpoint::push_plain_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                                      DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  if (count != 1 || bits(flags) != 0 || triplets == nullptr || receives.kept() >= short_receives_ ||
      !recent_sink_.holds(ia().regions(), *triplets)) [[unlikely]] {
    return {};
  }
  ia::Work& work = recent_sink_.load(*triplets, true, receives.next());
  push_receive(work, cookie, 0);
  return {true, announces_receives ? &work : nullptr};
}

DAT_RETURN Endpoint::start_receive(const ia::Work* work) {
  ia::Link* const link = connection_.link();
  link != nullptr ? link->plain_receive_posted(*work) : announce_receive();
  return DAT_SUCCESS;
}

DAT_RETURN Endpoint::post_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie,
                                  DAT_COMPLETION_FLAGS flags) {
  if (const auto [taken, rest] = push_plain_receive(count, triplets, cookie, flags); taken) [[likely]] {
    return rest != nullptr ? start_receive(rest) : DAT_RETURN{DAT_SUCCESS};
  }
  return post_unusual_receive(count, triplets, cookie, bits(flags));
}

[[gnu::noinline]] DAT_RETURN Endpoint::post_unusual_receive(DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                                                            DAT_DTO_COOKIE cookie, std::uint32_t flags) {
  const std::uint32_t allowed = DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
                                (attributes_.recv_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG);
  check_argument((flags & ~allowed) == 0, 5, "a completion flag does not suit a receive on this endpoint");
  if (srq_) ia::fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE, "the endpoint takes its receives from an SRQ");
  if (!receive_evd_)
    ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_EVD_RECV, "the endpoint has no receive EVD");
  if (receives.full()) return refuse_full_queue();
  if (receives.kept() >= short_receives_) free_entries(receives, receive_evd_);
  load_segments(count, triplets, true, receives);
  push_receive(receives.next(), cookie, flags);
  announce_receive();
  check_watermarks();
  return DAT_SUCCESS;
}

inline void Endpoint::push_receive(ia::Work& work, DAT_DTO_COOKIE cookie, std::uint32_t flags) {
  label(work, Op::receive, cookie, flags);
  ++counters[DCNT_EP_POST_RECV];
  counters[DCNT_EP_POST_RECV_DATA] += work.length;
  published_.receives_posted.add();
  receives.push();
}

[[gnu::noinline]] void Endpoint::announce_receive() {
  if (!announces_receives) return;
  if (ia::Link* const link = connection_.link()) {
    link->receive_posted();
  } else if (peers_) {
    peers_->datagrams().receive_posted();
  } else if (connection_.state() == cm::State::disconnected) {
    flush_queues();
  }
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
  post(*work, Op::bind);
  return key;
}

void Endpoint::hurry_requests() {
  if (ia::Link* const link = connection_.link(); link != nullptr && has_requests()) link->drain();
  engine_->take_turn();
}

[[gnu::noinline]] void Endpoint::pop_request(DAT_DTO_COMPLETION_STATUS status) {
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
}

[[gnu::noinline]] void Endpoint::complete_request(DAT_DTO_COMPLETION_STATUS status) {
  pop_request(status);
  note_activity();
  // After a failure the link ends the connection itself, as broken.
  if (requests.empty() && status == DAT_DTO_SUCCESS) connection_.on_requests_done();
}

// Completes the first `count` requests, which are successful sends or writes of one kind, as one Evd::Run.
inline void Endpoint::report_requests(std::uint32_t count, std::uint64_t bytes, Op op, bool suppressed) {
  const auto operation = op == Op::send ? DAT_DTO_SEND : DAT_DTO_RDMA_WRITE;
  if (!suppressed) request_evd_->add({&requests, handle(), requests.head(), count, operation});
  requests.pop(count);
  published_.requests_completed.add(count);
  published_.bytes_sent.add(bytes);
}

inline void Endpoint::report_messages(std::uint32_t count, std::uint64_t bytes) {
  receive_evd_->add({&receives, handle(), receives.head(), count, DAT_DTO_RECEIVE});
  receives.pop(count);
  counters[DCNT_EP_RECV] += count;
  counters[DCNT_EP_RECV_DATA] += bytes;
  published_.receives_completed.add(count);
  published_.bytes_received.add(bytes);
}

// The short path, for ping-pong traffic: at most one request and one message, each for an empty EVD that
// nobody watches. complete_runs() does the rest.
[[gnu::flatten]] void Endpoint::complete(std::uint32_t requests_end, std::uint32_t messages) {
  if (touched_at_ != engine_->ticks() || connection_.state() != cm::State::connected || silenced_)
      [[unlikely]] {
    return complete_runs(requests_end, messages);
  }
  if (requests.head() != requests_end) {
    const ia::Work& work = requests.front();
    if (requests.head() + 1 != requests_end || !work.is_send_or_write_without(0xff) ||
        !request_evd_->is_idle())
      return complete_runs(requests_end, messages);
    report_requests(1, work.length, work.op, false);
  }
  if (messages == 0) return;
  if (messages != 1 || !receive_evd_->is_idle()) return complete_runs(requests_end, messages);
  report_messages(1, receives.front().length);
}

// The general path, which reports like completions as runs. The last request may end a graceful disconnect,
// which flushes the receives, so that is checked only after the messages are reported.
[[gnu::noinline, gnu::flatten]] void Endpoint::complete_runs(std::uint32_t requests_end,
                                                             std::uint32_t messages) {
  while (requests.head() != requests_end) {
    const ia::Work& first = requests.front();
    if (!first.is_send_or_write_without(DAT_COMPLETION_UNSIGNALLED_FLAG)) [[unlikely]] {
      pop_request(DAT_DTO_SUCCESS);
      continue;
    }
    std::uint32_t end = requests.head() + 1;
    std::uint64_t bytes = first.length;
    for (; end != requests_end && requests.at(end).op == first.op && requests.at(end).flags == first.flags;
         ++end)
      bytes += requests.at(end).length;
    report_requests(end - requests.head(), bytes, first.op,
                    silenced_ || first.has(DAT_COMPLETION_SUPPRESS_FLAG));
  }
  if (messages != 0) {
    std::uint64_t bytes = 0;
    for (std::uint32_t index = 0; index < messages; ++index)
      bytes += receives.at(receives.head() + index).length;
    report_messages(messages, bytes);
  }
  note_activity();
  if (connection_.state() == cm::State::disconnecting && requests.empty()) [[unlikely]] {
    connection_.on_requests_done();
  }
}

[[gnu::noinline]] void Endpoint::report_request(const ia::Work& work, DAT_DTO_COMPLETION_STATUS status) {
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

[[gnu::noinline]] void Endpoint::complete_receive(const ia::Arrival& arrival) {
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
  if (srq_) srq_->stop_waiting(*this);
}

bool Endpoint::take_shared_receive(std::uint32_t slot) {
  if (!srq_ || silenced_ || !receive_evd_ || receives.full()) return false;
  // Only a connection's message on a software transport can wait for a buffer. A datagram that finds none is
  // dropped, and a device has chosen its buffer already.
  const bool may_wait = !datagram_ && slot == kOldestSlot;
  if (!srq_->take(slot, may_wait ? this : nullptr, receives.next())) return false;
  published_.receives_posted.add();
  receives.push();
  check_watermarks();
  return !receives.empty();
}

void Endpoint::on_shared_receive_posted() {
  if (ia::Link* const link = connection_.link()) link->receive_posted();
}

void Endpoint::set_watermarks(DAT_COUNT soft, DAT_COUNT hard) {
  attributes_.srq_soft_hw = soft;
  soft_watermark_ = static_cast<std::uint32_t>(soft);
  hard_watermark_ = static_cast<std::uint32_t>(hard);
  choose_short_paths();
  check_watermarks();
}

[[gnu::noinline]] void Endpoint::check_watermarks() {
  if (receives.size() > soft_watermark_) {
    soft_watermark_ = ~0U;
    choose_short_paths();
    ia().raise_async(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, handle(), DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  }
  if (receives.size() > hard_watermark_ && established_) {
    connection_.apply(
        cm::Cause::failed,
        ia::ending_of(ia::EndReason::failed, 0, "the endpoint holds more receives than its hard watermark"));
  }
}

void Endpoint::on_accessed(std::uint64_t written, std::uint64_t read) {
  published_.bytes_received.add(written);
  published_.bytes_sent.add(read);
  note_activity();
}

std::uint32_t Endpoint::receive_depth() const { return srq_ ? srq_->depth() : receives.depth(); }

void Endpoint::on_datagrams_dropped(const char* why, std::uint32_t count) {
  published_.errors.add(count);
  ia().counters[DCNT_IA_DIAG_ERR_RQ_UDSDPRD] += count;
  for (; count > 0 && ia::log_level == ia::Level::debug; --count)
    ia::log(ia::Level::debug, "endpoint ", connection_.published().id(), " dropped a datagram: ", why);
}

}  // namespace redat::dapl
