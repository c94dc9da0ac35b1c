#include "ia/verbs/link.h"

#include <algorithm>

#include "ia/log.h"
#include "ia/verbs/wire.h"

namespace redat::ia::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::uint8_t kMostRetries = 7;  // for a missing receive, this means for ever
constexpr std::uint32_t kLongestSignalInterval = 64;

// On iWARP the connecting side must send first. Ours does so at once, with a write that the other side cannot
// see, so that side holds its sends until a message arrives or this much time has passed.
constexpr auto kFirstMessageWait = 100ms;

std::uint8_t read_depth(unsigned wanted, int device_limit) {
  // 255 would mean "the device's limit" to librdmacm.
  return static_cast<std::uint8_t>(std::min({wanted, static_cast<unsigned>(device_limit), 254U}));
}

bool is_fault(const std::optional<ibv_wc>& completion) {
  return completion && completion->status != IBV_WC_WR_FLUSH_ERR;
}

}  // namespace

VerbsLink::VerbsLink(Device& device, LinkOwner& owner, WorkOwner& work)
    : Dependent(device),
      owner_(owner),
      work_(work),
      shared_(static_cast<VerbsSharedQueue*>(work.shared_queue)),
      stream_(shared_ == nullptr ? work.solicited_stream : nullptr),
      next_request_(work.requests.head()),
      confirmed_(next_request_),
      signal_interval_(std::clamp(work.requests.depth() / 4, 1U, kLongestSignalInterval)),
      timer_(device.engine()) {
  device.require_present();
  info_.transport = "verbs";
}

void VerbsLink::prepare_queue_pair() {
  QueuePairOwner& self = *this;
  pair_.emplace(device(), self, work_, IBV_QPT_RC, stream_);
  info_.queue_pair = pair_->number();
  if (const int error = pair_->initialize()) fail_verbs(error, "initialise a queue pair");
  post_queued_receives();
}

rdma_conn_param VerbsLink::parameters(Bytes private_data, std::size_t limit, unsigned reads_in,
                                      unsigned reads_out) const {
  rdma_conn_param result = carrying(private_data, device().private_data_room(limit));
  result.responder_resources = read_depth(reads_in, device().limits().max_qp_rd_atom);
  result.initiator_depth = read_depth(reads_out, device().limits().max_qp_init_rd_atom);
  result.flow_control = 1;
  result.retry_count = kMostRetries;
  result.rnr_retry_count = kMostRetries;
  result.srq = shared_ != nullptr ? 1 : 0;
  result.qp_num = info_.queue_pair;
  return result;
}

void VerbsLink::connect(const Address& remote, Bytes private_data) {
  check_fits(private_data, device().private_data_room(kRequestRoom));
  request_data_.assign(private_data.begin(), private_data.end());
  id_ = device().create_id(*this, RDMA_PS_TCP);
  dialer_.emplace(device(), *id_, remote);
  info_.local = dialer_->local();
  info_.remote = remote;
  prepare_queue_pair();
}

void VerbsLink::send_request() {
  info_.local = dialer_->local();
  // Some iWARP devices do a read of their own while they connect.
  rdma_conn_param offer = parameters(request_data_, kRequestRoom, std::max(work_.max_reads_in, 1U),
                                     std::max(work_.max_reads_out, 1U));
  if (foreign(rdma_connect, id_.get(), &offer) != 0) end(failed_call(errno, "send the connection request"));
}

void VerbsLink::accept(CmId& id, const rdma_conn_param& offer, Bytes private_data) {
  state_ = State::accepting;
  prepare_queue_pair();
  // The offer's depths are already as seen from this side.
  rdma_conn_param answer =
      parameters(private_data, kRejectRoom, offer.responder_resources, offer.initiator_depth);
  id_ = std::move(id);
  id_->context = static_cast<CmHandler*>(this);
  info_.local = local_address(*id_);
  info_.remote = remote_address(*id_);
  int error = make_ready(&answer);
  if (error == 0 && foreign(rdma_accept, id_.get(), &answer) != 0) error = errno;
  if (error != 0) end_soon(failed_call(error, "accept the request; the requester may have given up"));
}

// Takes the queue pair to the state in which it can send, along the path that rdma_cm has agreed.
int VerbsLink::make_ready(const rdma_conn_param* accepted) {
  const Tuning& tuning = device().tuning();
  const bool is_roce = !device().is_iwarp() && !device().is_infiniband();
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    // RoCE has no partitions, so the first state can only be wrong about the port.
    if (state == IBV_QPS_INIT && is_roce && id_->port_num == device().port_number()) continue;
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int mask = 0;
    if (rdma_init_qp_attr(id_.get(), &attributes, &mask) != 0) return errno;
    // Each of these counts only where the mask has it, which on iWARP is nowhere.
    if (accepted != nullptr) {
      attributes.max_dest_rd_atomic = accepted->responder_resources;
      attributes.max_rd_atomic = accepted->initiator_depth;
    }
    attributes.min_rnr_timer = tuning.rnr_timer;
    attributes.timeout = tuning.ack_timeout_for(attributes.timeout);
    attributes.retry_cnt = tuning.ack_retries.value_or(attributes.retry_cnt);
    if (attributes.retry_cnt == kMostRetries && device().avoids_most_retries()) --attributes.retry_cnt;
    attributes.rnr_retry = tuning.rnr_retries.value_or(attributes.rnr_retry);
    if (const int error = pair_->modify(attributes, mask)) return error;
  }
  return 0;
}

void VerbsLink::establish(Bytes private_data) {
  const bool passive = state_ == State::accepting;
  state_ = State::connected;
  established_ = true;
  heard_ = true;
  device().start_keepalive();
  if (!ending_) {
    may_send_ = !device().is_iwarp() || !passive;
    if (!may_send_) timer_.start(kFirstMessageWait, [this] { release_sends(); });
    if (device().is_iwarp() && !passive) post_probe();
  }
  owner_.on_established(private_data);
}

void VerbsLink::on_cm_event(CmEvent& event) {
  if (state_ == State::dialing) return on_dialing_event(event);
  switch (event.type) {
    case RDMA_CM_EVENT_ESTABLISHED:
      if (state_ == State::accepting) establish({});
      return;
    case RDMA_CM_EVENT_DISCONNECTED:
      peer_gone_ = true;
      // Only a peer that saw the connection established can disconnect. Its last word was lost or overtaken.
      if (state_ == State::accepting && !device().is_iwarp()) establish({});
      return end({Fact::peer_closed, event.status, "the peer disconnected, or its process ended"});
    case RDMA_CM_EVENT_REJECTED:
      peer_gone_ = true;
      // This is how a peer disconnects that has accepted, but not yet seen the connection established.
      if (established_) return end({Fact::peer_closed, event.status, "the peer left right after accepting"});
      return end({Fact::refused, event.status, "the peer abandoned the handshake"});
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      // Later it only tells of a changed neighbour. If that matters, the queue pair fails.
      if (state_ == State::accepting) end({Fact::unreachable, event.status, "the requester did not answer"});
      return;
    default:
      return;
  }
}

void VerbsLink::on_dialing_event(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return send_request();
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      if (const int error = make_ready(nullptr)) return end(failed_call(error, "start the queue pair"));
      if (rdma_establish(id_.get()) != 0) return end(failed_call(errno, "finish the handshake"));
      return establish(event.private_data());
    case RDMA_CM_EVENT_ESTABLISHED:  // iWARP, whose driver starts the queue pair
      return establish(event.private_data());
    default:
      if (auto ending = dialer_->on_event(*id_, event)) end(std::move(*ending));
  }
}

void VerbsLink::on_queue_event(ibv_event_type event) {
  if (state_ >= State::stopping) return;
  switch (event) {
    case IBV_EVENT_COMM_EST:
      if (state_ == State::accepting) rdma_notify(id_.get(), event);
      return;
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      // With a shared queue nothing is flushed, so this may be the only sign of an error. On iWARP it also
      // follows an orderly close.
      if (!device().is_iwarp()) end_soon({Fact::failed, event, "the queue pair has failed"});
      return;
    case IBV_EVENT_QP_ACCESS_ERR:
      return end_soon({Fact::failed, event, "the peer tried to use memory that it was not granted"});
    case IBV_EVENT_QP_REQ_ERR:
      return end_soon({Fact::failed, event, "the peer sent an invalid request"});
    default:
      return end_soon(
          {Fact::failed, event, std::string("the queue pair has failed: ") + ibv_event_type_str(event)});
  }
}

void VerbsLink::on_device_lost(const std::string& reason) {
  if (state_ == State::stopping) return check_on_stop();
  end({Fact::failed, ENODEV, reason});
}

// For a failure met where the owner cannot be called, or one that a disconnect on its way would explain.
void VerbsLink::end_soon(Ending ending, Clock::duration delay) {
  if (ending_ || state_ >= State::stopping) return;
  may_send_ = false;
  timer_.start(delay, [this] { end(*ending_); });
  ending_ = std::move(ending);
}

void VerbsLink::end(Ending ending) {
  if (state_ >= State::stopping) return;
  ending_ = std::move(ending);
  reporting_end_ = true;
  if (quiesce()) report_end();
}

void VerbsLink::report_end() {
  try {
    report_last_completions();
    // A peer that disconnects stops answering, so that alone is no fault.
    if (peer_gone_ && failed_send_ && failed_send_->status == IBV_WC_RETRY_EXC_ERR) failed_send_.reset();
    if (auto cause = fault(); cause && !device().lost()) ending_ = std::move(cause);
    report_failures();
  } catch (const std::bad_alloc&) {
    log(Level::error, "verbs: out of memory while a connection ended");
  }
  if (state_ != State::closed && ending_) owner_.on_ended(*ending_);
}

std::optional<Ending> VerbsLink::fault() const {
  const bool by_receive = is_fault(failed_receive_);
  if (!by_receive && !is_fault(failed_send_)) return {};
  const ibv_wc& completion = by_receive ? *failed_receive_ : *failed_send_;
  std::string reason = by_receive                             ? "a receive failed: "
                       : kind_of(completion) == Posted::probe ? "the peer did not answer a keepalive probe: "
                                                              : "a request failed: ";
  reason += ibv_wc_status_str(completion.status);
  if (completion.vendor_err != 0) reason += " (vendor error " + std::to_string(completion.vendor_err) + ")";
  if (completion.status == IBV_WC_RETRY_EXC_ERR) reason += device().unreachable_hint();
  return Ending{Fact::failed, completion.status, reason};
}

void VerbsLink::report_failures() {
  if (!established_) return;
  if (state_ != State::closed && is_fault(failed_receive_)) {
    const ibv_wc completion = *std::exchange(failed_receive_, std::nullopt);
    on_received(completion);
  }
  if (state_ != State::closed && is_fault(failed_send_) && kind_of(*failed_send_) == Posted::request) {
    work_.complete_request(completion_status(failed_send_->status));
  }
}

bool VerbsLink::quiesce() noexcept {
  if (state_ >= State::stopped) return true;
  if (std::exchange(state_, State::stopping) != State::stopping) {
    may_send_ = false;
    stopping_since_ = Clock::now();
    timer_.cancel();
  }
  try {
    if (!try_to_stop()) {
      if (!timer_.running()) timer_.start(QueuePair::kFlushPause, [this] { check_on_stop(); });
      return false;
    }
  } catch (const std::bad_alloc&) {
    log(Level::error, "verbs: out of memory while a connection ended");
  }
  destroy_queue_pair();
  return true;
}

void VerbsLink::check_on_stop() {
  if (!quiesce()) return;
  timer_.cancel();
  if (reporting_end_) report_end();
  if (state_ != State::closed) owner_.on_quiet();
}

// Takes the next steps that need no wait. Returns whether the device has said all that it is going to.
bool VerbsLink::try_to_stop() {
  const bool late = device().lost() || Clock::now() - stopping_since_ > QueuePair::kFlushDeadline;
  if (!in_error_state_) {
    // Soft-RoCE reports a failed receive before it answers the sender, and drops the answer if we stop it
    // between the two. The sender would then see an orderly disconnect.
    if (device().is_soft_roce() && is_fault(failed_receive_) && !pair_->has_failed() && !late) return false;
    // On iWARP the error state resets the TCP connection, so the orderly close must come before it.
    if (device().is_iwarp() && established_ && pair_->move_to(IBV_QPS_SQD) == 0) rdma_disconnect(id_.get());
    if (pair_->move_to(IBV_QPS_ERR) != 0) return true;
    in_error_state_ = true;
    // A suppressed request that succeeded leaves no trace but the flush of a later one.
    awaits_sends_ = next_request_ != confirmed_ && !failed_send_ && (unsignalled_ == 0 || post_probe() == 0);
    awaits_shared_queue_ = shared_ != nullptr && established_;
  }
  awaits_sends_ = awaits_sends_ && !pair_->sends_flushed(next_request_, last_);
  awaits_shared_queue_ = awaits_shared_queue_ && !pair_->shared_queue_released(stopping_since_);
  if (awaits_sends_ && late) log(Level::warning, "verbs: queue pair ", info_.queue_pair, " did not flush");
  return !awaits_shared_queue_ && (!awaits_sends_ || late);
}

// Also tells the peer.
void VerbsLink::destroy_queue_pair() {
  state_ = State::stopped;
  own_bindings_.revoke();  // a window would hold on to the queue pair
  survive([this] { pair_->destroy(last_); });
  pair_.reset();
  hang_up();
}

// The owner may close the link from any report. close() then comes here, and goes on from that point.
void VerbsLink::report_last_completions() {
  complete_requests_before(confirmed_);
  while (last_handled_ < last_.size()) on_irregular_completion(last_[last_handled_++]);
  // A notification may have gone with the queue.
  if (stream_ != nullptr && established_) stream_->on_solicited();
}

void VerbsLink::hang_up() noexcept {
  // Destroying an id answers a disconnect and abandons a handshake.
  if (id_ && established_ && !peer_gone_ && !device().is_iwarp() && !device().lost()) {
    device().channel().disconnect(std::move(id_));
  }
  id_.reset();
}

void VerbsLink::close() noexcept {
  if (state_ == State::closed) return;
  try {
    if (!quiesce()) destroy_queue_pair();
    report_last_completions();
    if (is_fault(failed_receive_) && kind_of(*failed_receive_) == Posted::shared_receive) {
      shared_->give_back(number_of(*std::exchange(failed_receive_, std::nullopt)));
    }
  } catch (const std::exception& error) {
    log(Level::error, "verbs: while closing a connection: ", error.what());
  }
  state_ = State::closed;
  timer_.cancel();
  // A bind that was not reported as done must grant nothing.
  for (const PendingBind& bind : binds_) {
    if (bind.bound) bind.bound->revoke();
  }
  binds_.clear();
}

}  // namespace redat::ia::verbs
