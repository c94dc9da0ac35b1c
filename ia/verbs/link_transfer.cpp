// A connection's data path: plain verbs, with no framing, as in the stock library.
#include <algorithm>

#include "ia/verbs/link.h"

namespace redat::ia::verbs {
namespace {

using namespace std::chrono_literals;

// How long an error waits for a disconnect that would explain it. A peer that has disconnected no longer
// acknowledges, and its notice is then already queued; iWARP flushes the queues before it gives notice.
constexpr auto kSilenceGrace = 10ms;
constexpr auto kIwarpFlushGrace = 1s;

// The peer's device answers a write or a read of no bytes by itself. It checks no key and uses up no receive.
void make_empty(ibv_send_wr& request, ibv_wr_opcode opcode) {
  request.opcode = opcode;
  set_segments(request, {});
  request.wr.rdma = {0, 1};  // some iWARP devices refuse the key 0
}

bool stores_locally(const Work& work) {
  return work.op == Op::read || work.op == Op::fetch_add || work.op == Op::compare_swap;
}

bool overlap(const Work& one, const Work& other) {
  for (const Segment& first : one.segments()) {
    for (const Segment& second : other.segments()) {
      if (first.address < second.address + second.length && second.address < first.address + first.length)
        return true;
    }
  }
  return false;
}

// Soft-RoCE passes on the kernel's bit for an invalidation. Here that bit tells of a checksum, which no
// device offers on a connection.
constexpr unsigned kInvalidated = IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK;

Arrival arrival_of(const ibv_wc& completion, bool solicited) {
  Arrival arrival;
  arrival.solicited = solicited;
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    arrival.status = receive_status(completion.status);
    return arrival;
  }
  arrival.length = completion.byte_len;
  if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
    arrival.kind = Arrival::Kind::immediate;
    arrival.value = completion.imm_data;
  } else if ((completion.wc_flags & kInvalidated) != 0) {
    arrival.kind = Arrival::Kind::invalidation;
    arrival.value = completion.invalidated_rkey;
  }
  return arrival;
}

}  // namespace

[[gnu::always_inline]] inline void VerbsLink::post_plain(const Work& work, bool signalled) {
  if (const int result = pair_->post_plain(work, next_request_, signalled ? unsigned{IBV_SEND_SIGNALED} : 0))
      [[unlikely]] {
    return fail_to("post a request", result);
  }
  unsignalled_ = signalled ? 0 : unsignalled_ + 1;
  ++next_request_;
}

// The short path, for a plain send or write of one segment, when no earlier request is held back.
void VerbsLink::request_posted(const Work& work) {
  constexpr unsigned kUnusual = DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG |
                                DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  if (!work.is_send_or_write_without(kUnusual) || work.segment_count != 1 || !may_send_) [[unlikely]] {
    return post_unusual_request(work);
  }
  wants_completion(work) ? post_plain(work, true) : post_plain(work, false);
}

// The general path. If a small request must wait for the device, its bytes are copied now, as an inline post
// would.
[[gnu::noinline]] void VerbsLink::post_unusual_request(const Work& work) {
  const std::uint32_t sequence = work_.requests.tail() - 1;
  if (stores_locally(work)) stores_end_ = sequence + 1;
  if (ending_ || state_ != State::connected) return;
  const bool small = !stores_locally(work) && pair_->fits_inline(work);
  try {
    if (small && work.segment_count > 1 && device().driver().inlines_one_segment && !awaits_bytes(sequence))
      pair_->copy_inline(work_.requests, sequence);
    post_waiting_requests();
    if (small && next_request_ != work_.requests.tail() && !awaits_bytes(sequence))
      pair_->copy_inline(work_.requests, sequence);
  } catch (const std::bad_alloc&) {
    end_soon(out_of_memory());
  }
}

// Whether an earlier read or atomic has yet to store into the request's buffer.
bool VerbsLink::awaits_bytes(std::uint32_t sequence) const {
  const WorkQueue& requests = work_.requests;
  const std::uint32_t stores = stores_end_ - requests.head();
  if (stores > requests.size()) return false;  // the last has completed
  for (std::uint32_t index = 0; index < std::min(stores, sequence - requests.head()); ++index) {
    const Work& earlier = requests.at(requests.head() + index);
    if (stores_locally(earlier) && overlap(earlier, requests.at(sequence))) return true;
  }
  return false;
}

// Some iWARP drivers refuse posts once the peer has closed.
[[gnu::noinline]] void VerbsLink::fail_to(const char* what, int result) {
  end_soon(failed_call(error_from(result), what), iwarp_ && established_ ? kIwarpFlushGrace : 0s);
}

// A suppressed request's queue entry comes free only when a later one completes. So every
// `signal_interval_`th request is signalled, and so is one that fills the queue.
inline bool VerbsLink::wants_completion(const Work& work) const {
  return !work.has(DAT_COMPLETION_SUPPRESS_FLAG) || unsignalled_ + 1 >= signal_interval_ ||
         work_.requests.full();
}

[[gnu::noinline]] void VerbsLink::post_waiting_requests() {
  for (; may_send_ && next_request_ != work_.requests.tail(); ++next_request_) {
    const Work& work = work_.requests.at(next_request_);
    const Driver& driver = device().driver();
    const bool goes_alone =
        (work.op == Op::bind && driver.repeats_binds) || (work.is_fenced() && driver.unreliable_fence);
    if (goes_alone && holds_back()) return;
    if (const int error = post_request(work, next_request_)) [[unlikely]] {
      return fail_to("post a request", error);
    }
  }
}

// Whether the next request must wait for the device's queue to empty.
bool VerbsLink::holds_back() {
  if (next_request_ == confirmed_ && probes_ == 0) return false;
  may_send_ = false;
  if (unsignalled_ > 0 && probes_ == 0) {
    if (const int error = post_probe()) fail_to("post a request", error);
  }
  return true;
}

void VerbsLink::receive_posted() {
  if (shared_ == nullptr && state_ < State::stopping) post_receive(work_.receives.back());
}

void VerbsLink::plain_receive_posted(const Work& receive) {
  if (state_ >= State::stopping) return;
  if (const int result = pair_->post_plain_receive(receive)) [[unlikely]] {
    fail_to("post a receive", result);
  }
}

void VerbsLink::post_receive(const Work& receive) {
  if (const int error = pair_->post_receive(receive)) fail_to("post a receive", error);
}

void VerbsLink::post_queued_receives() {
  for (std::uint32_t sequence = work_.receives.head(); sequence != work_.receives.tail() && !ending_;
       ++sequence)
    post_receive(work_.receives.at(sequence));
}

bool VerbsLink::goes_as_read(const Work& work) const {
  return work.op == Op::read && (work.length > 0 || !device().driver().garbles_empty_reads);
}

int VerbsLink::post_request(const Work& work, std::uint32_t sequence) {
  // Clearing all of a request would cost as much as filling it in, so each operation sets what it reads.
  ibv_send_wr request;
  request.wr_id = work_id(Posted::request, sequence);
  request.next = nullptr;
  set_segments(request, work.segments());
  request.imm_data = 0;
  request.wr.rdma = {work.remote_address, work.remote_key};
  const bool signalled = wants_completion(work) || work.op == Op::bind;
  unsigned flags = signalled ? unsigned{IBV_SEND_SIGNALED} : 0;
  const Driver& driver = device().driver();
  if (work.is_fenced() && !driver.unreliable_fence) flags |= IBV_SEND_FENCE;
  const bool copied_now = pair_->fits_inline(work) && !stores_locally(work) &&
                          !(work.segment_count > 1 && driver.inlines_one_segment) && !awaits_bytes(sequence);
  const unsigned if_small = copied_now ? unsigned{IBV_SEND_INLINE} : 0;
  const unsigned if_solicited =
      work.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG) ? unsigned{IBV_SEND_SOLICITED} : 0;

  switch (work.op) {
    case Op::send_invalidate:
      request.opcode = IBV_WR_SEND_WITH_INV;
      request.invalidate_rkey = work.remote_key;
      flags |= if_small | if_solicited;
      break;
    case Op::write:
      request.opcode = IBV_WR_RDMA_WRITE;
      flags |= if_small;
      break;
    case Op::write_immediate:
      request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
      request.imm_data = work.immediate;  // not byte-swapped, as in the stock library
      flags |= if_small | if_solicited;
      break;
    case Op::read:
      request.opcode = IBV_WR_RDMA_READ;
      if (!goes_as_read(work)) make_empty(request, IBV_WR_RDMA_WRITE);
      break;
    case Op::fetch_add:
    case Op::compare_swap:
      request.opcode = work.op == Op::fetch_add ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
      request.wr.atomic = {work.remote_address, work.operand, work.swap, work.remote_key};
      break;
    case Op::bind:
      break;
    default:
      request.opcode = IBV_WR_SEND;
      flags |= if_small | if_solicited;
  }
  request.send_flags = flags;
  const int error = work.op == Op::bind ? post_bind(request, sequence) : pair_->post(request);
  if (error == 0) unsignalled_ = signalled ? 0 : unsignalled_ + 1;
  return error;
}

std::uint32_t VerbsLink::bind(Window& window, const Binding& binding) {
  auto& own_window = static_cast<VerbsWindow&>(window);
  std::shared_ptr<WindowBinding> bound = own_window.prepare(binding);
  if (bound && bound->window->type == IBV_MW_TYPE_2) own_bindings_.add(bound);
  binds_.push_back({work_.requests.tail(), bound});
  const std::uint32_t key = bound ? bound->key : 0;
  own_window.hold(std::move(bound));
  return key;
}

int VerbsLink::post_bind(ibv_send_wr& request, std::uint32_t sequence) {
  const auto pending = std::find_if(binds_.rbegin(), binds_.rend(),
                                    [&](const PendingBind& bind) { return bind.sequence == sequence; });
  const WindowBinding* const bound = pending != binds_.rend() ? pending->bound.get() : nullptr;
  if (bound == nullptr || !bound->window) {
    // The old key is already dead. This only makes the unbind complete in its turn.
    make_empty(request, IBV_WR_RDMA_WRITE);
    return pair_->post(request);
  }
  if (bound->window->type == IBV_MW_TYPE_2) {
    request.opcode = IBV_WR_BIND_MW;
    request.bind_mw = {bound->window.get(), bound->key, bound->range};
    return pair_->post(request);
  }
  ibv_mw_bind bind{request.wr_id, request.send_flags, bound->range};
  if (const int error = error_from(uncancelled(ibv_bind_mw, pair_->handle(), bound->window.get(), &bind)))
    return error;
  // The program already has the key that prepare() predicted with ibv_inc_rkey. Drivers use the same rule,
  // and any other key would be useless.
  return bound->window->rkey == bound->key ? 0 : EPROTO;
}

// Except on iWARP, its completion also tells that every earlier request has succeeded.
int VerbsLink::post_probe(ibv_wr_opcode opcode) {
  ibv_send_wr request{};
  request.wr_id = work_id(Posted::probe, next_request_);
  request.send_flags = IBV_SEND_SIGNALED;
  make_empty(request, opcode);
  if (const int error = pair_->post(request)) return error;
  ++probes_;
  unsignalled_ = 0;
  return 0;
}

void VerbsLink::drain() {
  device().rely_on_standby();
  // If no probe can be posted now, drain() runs again when sends are released or a probe completes. One spare
  // entry is kept for the teardown.
  must_drain_ = !may_send_ || (unsignalled_ > 0 && probes_ + 1U >= QueuePair::kSpareSends);
  if (must_drain_ || unsignalled_ == 0) return;
  if (const int error = post_probe()) fail_to("post a request", error);
}

bool VerbsLink::holds_requests() const {
  return state_ == State::connected && next_request_ != work_.requests.tail();
}

bool VerbsLink::on_keepalive() {
  if (state_ != State::connected) return false;
  if (iwarp_) {
    watch_stream(std::exchange(heard_, false));
    return true;
  }
  // An outstanding probe or signalled request already fails if the peer has gone.
  const bool watched = probes_ > 0 || (next_request_ != confirmed_ && unsignalled_ == 0);
  if (std::exchange(heard_, false) || watched || !may_send_) return true;
  if (const int error = post_probe()) fail_to("post a keepalive probe", error);
  return true;
}

// The keepalive on iWARP, where only a read needs the peer's answer. TCP would wait many minutes for that, so
// this counts the silent periods itself.
void VerbsLink::watch_stream(bool heard) {
  if (ending_ || !may_read_) return;
  if (probes_ == 0) {
    silent_periods_ = 0;
    probed_at_ = next_request_;
    const ibv_wr_opcode opcode = device().driver().garbles_empty_reads ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
    if (const int error = post_probe(opcode)) fail_to("post a keepalive probe", error);
  } else if (heard && static_cast<std::int32_t>(probed_at_ - confirmed_) > 0) {
    silent_periods_ = 0;  // the probe is queued behind requests that are still completing
  } else if (++silent_periods_ == Tuning::kPeriodsForAnswer) {
    end_soon({EndReason::failed, ETIMEDOUT, "the peer did not answer a keepalive probe"});
  }
}

void VerbsLink::release_sends() {
  if (state_ != State::connected || ending_) return;
  may_send_ = true;
  post_waiting_requests();
  if (must_drain_) drain();
}

// The short path: the plain successes at the front are reported in one call.
void VerbsLink::take_completions(Fetched& fetched) {
  if (!may_send_) [[unlikely]] {
    return take_completion(fetched);
  }
  std::uint32_t messages = 0;
  ibv_wc* next = fetched.first;
  do {
    if (next->status != IBV_WC_SUCCESS) [[unlikely]] {
      break;
    }
    if (kind_of(*next) == Posted::request) {
      if (iwarp_ || !binds_.empty()) [[unlikely]] {
        break;
      }
      confirmed_ = number_of(*next) + 1;
    } else {
      if (!work_.plain_receives || next->opcode != IBV_WC_RECV || (next->wc_flags & kInvalidated) != 0)
          [[unlikely]] {
        break;
      }
      work_.receives.at(work_.receives.head() + messages++).length = next->byte_len;
    }
  } while (++next != fetched.last && next->qp_num == info_.queue_pair);
  if (std::exchange(fetched.first, next) == next) [[unlikely]] {
    return take_completion(fetched);
  }
  heard_ = true;
  work_.complete(confirmed_, messages);
}

[[gnu::noinline]] void VerbsLink::take_completion(Fetched& fetched) {
  const ibv_wc completion = fetched.pop();
  if (completion.status != IBV_WC_SUCCESS || !may_send_) return on_irregular_completion(completion);
  heard_ = true;
  if (!is_receive(completion)) return on_sent(completion);
  if (shared_ != nullptr) shared_->on_consumed();
  on_received(completion);
}

// A failure, or any completion while sends are held back or once the link is going down.
[[gnu::noinline]] void VerbsLink::on_irregular_completion(const ibv_wc& completion) {
  if (state_ == State::stopping) return last_.push_back(completion);
  const bool flushed = completion.status == IBV_WC_WR_FLUSH_ERR;
  const bool shared = kind_of(completion) == Posted::shared_receive;
  if (state_ == State::accepting && !flushed) {
    on_early_data();
    establish({});
  }
  if (state_ == State::dialing && !flushed) catch_up();
  if (state_ == State::dialing && completion.status == IBV_WC_SUCCESS && kind_of(completion) == Posted::probe)
    establish({});
  if (shared && state_ != State::closed) shared_->on_consumed();

  if (state_ == State::closed) return;
  if (shared && (!established_ || taking_ || flushed || failed_receive_)) {
    shared_->give_back(number_of(completion));
    if (!flushed) return;
  }
  if (completion.status != IBV_WC_SUCCESS) return note_failure(completion);
  if (!established_) return;
  if (!is_receive(completion)) on_sent(completion);
  release_sends();
  if (is_receive(completion)) on_received(completion);
  if (peer_gone_ && ending_ && state_ == State::connected && !awaits_acknowledgement())
    timer_.start({}, [this] { end(*ending_); });
}

[[gnu::noinline]] void VerbsLink::on_sent(const ibv_wc& completion) {
  if (kind_of(completion) == Posted::request) {
    return iwarp_ ? on_sent_in_any_order(number_of(completion))
                  : complete_requests_before(number_of(completion) + 1);
  }
  --probes_;
  if (must_drain_) drain();
  if (!iwarp_) complete_requests_before(number_of(completion));
}

// A send that completes locally may be reported before an earlier read. Each kind keeps its own order.
[[gnu::noinline]] void VerbsLink::on_sent_in_any_order(std::uint32_t sequence) {
  const auto done_of = [this](std::uint32_t request) -> std::uint32_t& {
    return goes_as_read(work_.requests.at(request)) ? reads_done_ : others_done_;
  };
  const auto is_after = [](std::uint32_t one, std::uint32_t other) {
    return static_cast<std::int32_t>(one - other) > 0;
  };
  done_of(sequence) = sequence + 1;
  std::uint32_t end = confirmed_;
  while (end != next_request_ && is_after(done_of(end), end)) ++end;
  // Keep both marks near `end`, or the comparison of wrapping numbers would go wrong.
  if (is_after(end, reads_done_)) reads_done_ = end;
  if (is_after(end, others_done_)) others_done_ = end;
  complete_requests_before(end);
}

void VerbsLink::complete_requests_before(std::uint32_t sequence) {
  confirmed_ = sequence;
  if (!binds_.empty()) [[unlikely]] {
    std::erase_if(binds_, [&](const PendingBind& bind) {
      return static_cast<std::int32_t>(sequence - bind.sequence) > 0;
    });
  }
  if (state_ != State::closed && static_cast<std::int32_t>(sequence - work_.requests.head()) > 0)
    work_.complete(sequence, 0);
}

[[gnu::noinline]] void VerbsLink::on_received(const ibv_wc& completion) {
  if (shared_ != nullptr) {
    const State before = state_;
    taking_ = true;
    const bool taken = work_.take_shared_receive(number_of(completion));
    // Its hard watermark is ending the connection, and this buffer is flushed with that.
    if (taken && state_ != before) return;
    taking_ = false;
    if (!taken) {
      // An endpoint that is being freed takes nothing. One that its hard watermark closed has flushed the
      // buffer.
      if (state_ != State::closed) shared_->give_back(number_of(completion));
      return;
    }
  }
  work_.complete_receive(arrival_of(completion, stream_ == nullptr));
}

void VerbsLink::note_failure(const ibv_wc& completion) {
  if (is_receive(completion)) {
    if (!failed_receive_) failed_receive_ = completion;
  } else if (!failed_send_) {
    failed_send_ = completion;
    // Even a suppressed request gets a completion when it fails, so the requests before this one succeeded.
    if (!iwarp_) complete_requests_before(number_of(completion));
  }
  if (state_ >= State::stopping) return;

  const Ending ending{
      EndReason::failed, completion.status,
      "the queue pair has failed, as it does when the peer uses memory that it was not granted"};
  if (completion.status == IBV_WC_RETRY_EXC_ERR) return end_soon(ending, kSilenceGrace);
  if (completion.status != IBV_WC_WR_FLUSH_ERR) return end(ending);
  if (iwarp_) return end_soon(ending, kIwarpFlushGrace);
  // Off iWARP, a disconnect flushes nothing until we act on it. So this flush means a failure.
  if (!ending_) end(ending);
}

}  // namespace redat::ia::verbs
