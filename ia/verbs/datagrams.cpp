#include "ia/verbs/datagrams.h"

#include <utility>

#include "ia/os/log.h"

namespace redat::ia::verbs {

VerbsDatagrams::VerbsDatagrams(Device& device, WorkOwner& work, const Address& local)
    : Dependent(device),
      work_(work),
      zone_(VerbsZone::of(work.zone)),
      shared_(static_cast<VerbsSharedQueue*>(work.shared_queue)),
      timer_(device.engine()) {
  QueuePairOwner& self = *this;
  pair_.emplace(device, self, work, IBV_QPT_UD);
  info_ = {"verbs", local, {}, pair_->number()};
  if (const int error = start()) fail_verbs(error, "start a datagram queue pair");
}

VerbsDatagrams::~VerbsDatagrams() {
  if (shared_ == nullptr || !pair_) return;
  try {
    std::vector<ibv_wc> last;
    pair_->destroy(last);
    for (const ibv_wc& completion : last) {
      if (!is_receive(completion)) continue;
      shared_->on_consumed();
      shared_->give_back(number_of(completion));
    }
  } catch (const std::exception& error) {
    log(Level::error, "verbs: while closing a datagram endpoint: ", error.what());
  }
}

bool VerbsDatagrams::quiesce() noexcept {
  closing_ = true;
  running_ = false;
  timer_.cancel();
  return !pair_ || try_to_stop();
}

// Returns whether the queue pair takes no more shared receives.
bool VerbsDatagrams::try_to_stop() {
  if (!stopping_since_) {
    stopping_since_ = Clock::now();
    stopped_ = pair_->move_to(IBV_QPS_ERR) != 0 || shared_ == nullptr;
  }
  return stopped_ = stopped_ || pair_->shared_queue_released(*stopping_since_);
}

// From the reset state, with everything that is queued.
int VerbsDatagrams::start() {
  if (const int error = pair_->initialize()) return error;
  if (const int error = pair_->move_to(IBV_QPS_RTR)) return error;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTS;
  if (const int error = pair_->modify(attributes, IBV_QP_STATE | IBV_QP_SQ_PSN)) return error;
  running_ = true;
  next_request_ = work_.requests.head();
  next_receive_ = work_.receives.head();
  receive_posted();
  post_sends();
  return 0;
}

void VerbsDatagrams::address(Work& send, const DAT_IB_ADDR_HANDLE& peer) {
  const AddressHandle& handle = zone_.addresses().find(zone_, peer);
  // Drop the handle of an earlier call whose send was never pushed.
  peers_.resize(work_.requests.size());
  peers_.push_back(handle);
  send.remote_key = peer.qpn;
  // Copy a small send's bytes now. The device may get the send only after a restart, or a second time then.
  if (pair_ && pair_->fits_inline(send)) pair_->copy_inline(work_.requests, work_.requests.tail());
}

void VerbsDatagrams::request_posted() {
  if (!pair_) return restart_soon();
  post_sends();
}

void VerbsDatagrams::post_sends() {
  for (; running_ && next_request_ != work_.requests.tail(); ++next_request_) {
    const Work& send = work_.requests.at(next_request_);
    ibv_send_wr request{};
    request.wr_id = work_id(Posted::request, next_request_);
    set_segments(request, send.segments());
    request.opcode = IBV_WR_SEND;
    request.send_flags = IBV_SEND_SIGNALED;
    if (pair_->fits_inline(send)) request.send_flags |= IBV_SEND_INLINE;
    if (send.has(DAT_COMPLETION_SOLICITED_WAIT_FLAG)) request.send_flags |= IBV_SEND_SOLICITED;
    request.wr.ud = {peers_[next_request_ - work_.requests.head()].get(), send.remote_key,
                     device().queue_key()};
    if (pair_->post(request) != 0) {
      refused_request_ = next_request_;
      return restart_soon();
    }
  }
}

void VerbsDatagrams::receive_posted() {
  if (!pair_) return restart_soon();
  if (shared_ != nullptr) return;
  for (; running_ && next_receive_ != work_.receives.tail(); ++next_receive_) {
    if (pair_->post_receive(work_.receives.at(next_receive_)) != 0) {
      refused_receive_ = next_receive_;
      return restart_soon();
    }
  }
}

void VerbsDatagrams::take_completions(Fetched& fetched) {
  const ibv_wc completion = fetched.pop();
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    restart_soon();
  }
  report(completion);
}

// What was only flushed stays queued, and is posted again after the restart.
void VerbsDatagrams::report(const ibv_wc& completion) {
  const bool flushed = completion.status == IBV_WC_WR_FLUSH_ERR;
  if (kind_of(completion) == Posted::shared_receive) {
    shared_->on_consumed();
    if (flushed || !work_.take_shared_receive(number_of(completion)))
      return shared_->give_back(number_of(completion));
  }
  if (flushed) return;
  if (!is_receive(completion)) return complete_send(completion_status(completion.status));
  const DAT_DTO_COMPLETION_STATUS status = receive_status(completion.status);
  work_.complete_receive({.status = status,
                          .length = status == DAT_DTO_SUCCESS ? completion.byte_len : 0,
                          .kind = Arrival::Kind::datagram,
                          .solicited = true});
}

void VerbsDatagrams::complete_send(DAT_DTO_COMPLETION_STATUS status) {
  peers_.pop_front();
  work_.complete_request(status);
}

void VerbsDatagrams::on_queue_event(ibv_event_type event) {
  if (event == IBV_EVENT_QP_FATAL && running_) restart_soon();
}

void VerbsDatagrams::on_device_lost(const std::string&) { give_up(); }

void VerbsDatagrams::restart_soon() {
  running_ = false;
  if (!timer_.running() && !closing_) timer_.start({}, [this] { restart(); });
}

// One failed operation stops the whole queue pair. A reset revives it under the number that its peers know.
void VerbsDatagrams::restart() {
  if (!pair_) return give_up();
  if (!try_to_stop()) return timer_.start(QueuePair::kFlushPause, [this] { restart(); });
  stopping_since_.reset();
  std::vector<ibv_wc> last;
  pair_->collect(last);
  const int error = pair_->move_to(IBV_QPS_RESET);
  pair_->collect(last);
  for (const ibv_wc& completion : last) report(completion);
  if (std::exchange(refused_request_, std::nullopt) == work_.requests.head())
    complete_send(DAT_DTO_ERR_LOCAL_EP);
  if (std::exchange(refused_receive_, std::nullopt) == work_.receives.head()) {
    work_.complete_receive({.status = DAT_DTO_ERR_LOCAL_EP, .kind = Arrival::Kind::datagram});
  }
  if (error == 0 && start() == 0) return;
  log(Level::error, "verbs: cannot restart datagram queue pair ", info_.queue_pair);
  give_up();
}

void VerbsDatagrams::give_up() {
  running_ = false;
  pair_.reset();
  while (!work_.requests.empty()) complete_send(DAT_DTO_ERR_FLUSHED);
  while (!work_.receives.empty()) {
    work_.complete_receive({.status = DAT_DTO_ERR_FLUSHED, .kind = Arrival::Kind::datagram});
  }
}

}  // namespace redat::ia::verbs
