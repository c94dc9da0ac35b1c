// How a connection ends: why, how its queue pair is stopped, and what is reported then.
#include "ia/os/log.h"
#include "ia/verbs/link.h"

namespace redat::ia::verbs {
namespace {

constexpr std::chrono::milliseconds kLastAcknowledgement{500};

bool is_fault(const std::optional<ibv_wc>& completion) {
  return completion && completion->status != IBV_WC_WR_FLUSH_ERR;
}

}  // namespace

// On iWARP this event also ends a connection that has failed.
void VerbsLink::on_disconnected(int status) {
  peer_gone_ = true;
  // Only a peer that saw the connection established can disconnect. So the handshake's last message was lost
  // or overtaken.
  if (state_ == State::accepting && !iwarp_) establish({});
  if (iwarp_) device().read_async_events();
  if (iwarp_ && device_complained_ && ending_) return end(*ending_);
  if (iwarp_ && status != 0)
    return end({EndReason::failed, status, "the connection was lost: " + errno_text(std::abs(status))});
  end({EndReason::peer_closed, status,
       iwarp_ ? "the peer disconnected, or its process ended; some iWARP drivers say the same after a wrong "
                "key or a missing receive"
              : "the peer disconnected, or its process ended"});
}

// A software device on a busy host may be slow to report an acknowledgement that has arrived, so an
// outstanding request gets kLastAcknowledgement to complete.
void VerbsLink::end_without_peer(Ending ending) {
  peer_gone_ = true;
  if (state_ == State::accepting) establish({});  // as above
  !ending_&& awaits_acknowledgement() ? end_soon(std::move(ending), kLastAcknowledgement)
                                      : end(std::move(ending));
}

bool VerbsLink::awaits_acknowledgement() const {
  return static_cast<std::int32_t>(next_request_ - unsignalled_ - confirmed_) > 0;
}

void VerbsLink::on_queue_event(ibv_event_type event) {
  if (state_ >= State::stopping) return;
  if (event == IBV_EVENT_COMM_EST) {
    if (state_ == State::accepting) on_early_data();
    return;
  }
  if (event == IBV_EVENT_QP_LAST_WQE_REACHED) {
    // With a shared queue nothing is flushed, so this may be the only sign of an error. On iWARP it also
    // follows an orderly close.
    if (!iwarp_) end_soon({EndReason::failed, event, "the queue pair has failed"});
    return;
  }
  // On iWARP a pending ending was only guessed from a flush, so the device's event replaces it.
  if (!std::exchange(device_complained_, true) && iwarp_) ending_.reset();
  end_soon({EndReason::failed, event,
            event == IBV_EVENT_QP_ACCESS_ERR ? "the peer tried to use memory that it was not granted"
            : event == IBV_EVENT_QP_REQ_ERR
                ? "the peer sent an invalid request"
                : std::string("the queue pair has failed: ") + rdma().ibv_event_type_str(event)});
}

void VerbsLink::on_device_lost(const std::string& reason) {
  if (state_ == State::stopping) return check_on_stop();
  end({EndReason::failed, ENODEV, reason});
}

// Ends the link from a timer. It is for a failure that is met where the owner cannot be called, or that a
// disconnect arriving within `delay` would explain better.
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
  if (state_ != State::closed && ending_) owner_->on_ended(*ending_);
}

std::optional<Ending> VerbsLink::fault() const {
  const bool by_receive = is_fault(failed_receive_);
  if (!by_receive && !is_fault(failed_send_)) return {};
  const ibv_wc& completion = by_receive ? *failed_receive_ : *failed_send_;
  std::string reason = by_receive                             ? "a receive failed: "
                       : kind_of(completion) == Posted::probe ? "the peer did not answer a keepalive probe: "
                                                              : "a request failed: ";
  reason += rdma().ibv_wc_status_str(completion.status);
  if (completion.vendor_err != 0) reason += " (vendor error " + std::to_string(completion.vendor_err) + ")";
  if (completion.status == IBV_WC_RETRY_EXC_ERR) reason += device().unreachable_hint();
  return Ending{EndReason::failed, completion.status, reason};
}

void VerbsLink::report_failures() {
  if (!established_) return;
  if (state_ != State::closed && is_fault(failed_receive_)) {
    const ibv_wc completion = *std::exchange(failed_receive_, std::nullopt);
    on_received(completion);
  }
  if (!is_fault(failed_send_) || kind_of(*failed_send_) != Posted::request) return;
  const ibv_wc failed = *failed_send_;
  // The failed request may have overtaken a read, so flush whatever is still before it.
  while (state_ != State::closed && !work_.requests.empty()) {
    const bool found = work_.requests.head() == number_of(failed);
    work_.complete_request(found ? completion_status(failed.status) : DAT_DTO_ERR_FLUSHED);
    if (found) return;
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
      device().rely_on_standby();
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
  if (state_ != State::closed) owner_->on_quiet();
}

// Takes the next steps that need no wait. Returns whether the device has said all that it is going to.
bool VerbsLink::try_to_stop() {
  const bool late = device().lost() || Clock::now() - stopping_since_ > QueuePair::kFlushDeadline;
  if (!in_error_state_) {
    // Let the driver answer the sender of the failed receive first, or that would see an orderly disconnect.
    if (device().driver().answers_failure_late && is_fault(failed_receive_) && !pair_->has_failed() && !late)
      return false;
    if (iwarp_ && !try_to_close_stream(late)) return false;
    if (pair_->move_to(IBV_QPS_ERR) != 0) return true;
    in_error_state_ = true;
    // A suppressed request that succeeded has no completion. Only a later request's flush shows that, so post
    // a probe if the last one was unsignalled.
    awaits_sends_ =
        !iwarp_ && next_request_ != confirmed_ && !failed_send_ && (unsignalled_ == 0 || post_probe() == 0);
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
  survive([this] { release_queue_pair(); });
  pair_.reset();
  hang_up();
}

// The owner may close the link from any report. close() then comes here, and goes on from that point.
void VerbsLink::report_last_completions() {
  complete_requests_before(confirmed_);
  while (last_handled_ < last_.size()) on_irregular_completion(last_[last_handled_++]);
  // A solicited message's notification may have been lost with the queue pair, so wake the waiter in case.
  if (stream_ != nullptr && established_) stream_->on_solicited();
}

void VerbsLink::close() noexcept {
  if (state_ == State::closed) return;
  try {
    if (!quiesce()) {
      if (!in_error_state_) pair_->move_to(IBV_QPS_ERR);
      destroy_queue_pair();
    }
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
