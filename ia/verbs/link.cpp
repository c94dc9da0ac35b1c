#include "ia/verbs/link.h"

#include <algorithm>

#include "ia/verbs/rdma_cm/wire.h"

namespace redat::ia::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::uint8_t kMostRetries = 7;  // for a missing receive, this means for ever
constexpr std::uint32_t kLongestSignalInterval = 64;

// On iWARP the connecting side must send first. Ours does so at once, with a write that the other side cannot
// see. Unless its driver sees to the rule, that side holds its sends until a message arrives or for this
// long.
constexpr auto kFirstMessageWait = 100ms;

std::uint8_t read_depth(unsigned wanted, int device_limit) {
  // 255 would mean "the device's limit" to librdmacm.
  return static_cast<std::uint8_t>(std::min({wanted, static_cast<unsigned>(device_limit), 254U}));
}

bool library_starts_queue_pairs() { return rdma().rdma_establish == nullptr; }

}  // namespace

VerbsLink::VerbsLink(Device& device, LinkOwner& owner, WorkOwner& work)
    : Dependent(device),
      owner_(owner),
      work_(work),
      shared_(static_cast<VerbsSharedQueue*>(work.shared_queue)),
      stream_(shared_ == nullptr ? work.solicited_stream : nullptr),
      iwarp_(device.is_iwarp()),
      next_request_(work.requests.head()),
      confirmed_(next_request_),
      // iWARP drivers do not flush reliably, so there only a request's own completion tells its fate.
      signal_interval_(iwarp_ ? 1 : std::clamp(work.requests.depth() / 4, 1U, kLongestSignalInterval)),
      stores_end_(next_request_),
      connector_watch_(device.engine()),
      reads_done_(next_request_),
      others_done_(next_request_),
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
  requested_ = true;
  if (!iwarp_) {
    if (library_starts_queue_pairs()) id_->qp = pair_->handle();
    if (foreign(rdma().rdma_connect, id_.get(), &offer) != 0) end(dialer_->on_connect_error(errno));
    return;
  }
  try {
    connector_ = std::make_unique<Connector>(*id_, offer);
    stream_open_ = true;
    connector_watch_.start(connector_->fd(), EPOLLIN, [this](std::uint32_t) {
      on_connect_returned();
      return true;
    });
  } catch (const std::exception& error) {
    end(ending_of(EndReason::failed, 0, error.what()));
  }
}

void VerbsLink::on_connect_returned() {
  connector_watch_.stop();
  const int error = connector_->error();
  connector_.reset();
  if (error == 0) return;
  stream_open_ = false;
  end(dialer_->on_connect_error(error));
}

const char* VerbsLink::unreached() const {
  if (state_ != State::dialing) return nullptr;
  if (!requested_) return dialer_->unreached();
  return connector_ && device().driver().connects_synchronously ? "the host did not answer" : nullptr;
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
  if (library_starts_queue_pairs()) id_->qp = pair_->handle();
  int error = id_->qp == nullptr ? make_ready(&answer) : 0;
  if (error == 0 && foreign(rdma().rdma_accept, id_.get(), &answer) != 0) error = errno;
  take_queue_pair_back();
  stream_open_ = iwarp_ && error == 0;
  may_read_ = answer.initiator_depth > 0;
  if (error != 0) end_soon(failed_call(error, "accept the request; the requester may have given up"));
}

// Takes the queue pair to the state in which it can send, along the path that rdma_cm has agreed.
int VerbsLink::make_ready(const rdma_conn_param* accepted) {
  const Tuning& tuning = device().tuning();
  const bool is_roce = !iwarp_ && !device().is_infiniband();
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    // RoCE has no partitions, so the first state can only be wrong about the port.
    if (state == IBV_QPS_INIT && is_roce && id_->port_num == device().port_number()) continue;
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int mask = 0;
    if (rdma().rdma_init_qp_attr(id_.get(), &attributes, &mask) != 0) return errno;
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

// From a librdmacm that has started it. Of our tuning, only this timer can still be set, and its default
// would hold a send up for 655 ms. A failure costs only that.
void VerbsLink::take_queue_pair_back() {
  if (std::exchange(id_->qp, nullptr) == nullptr || iwarp_) return;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTS;
  attributes.min_rnr_timer = device().tuning().rnr_timer;
  pair_->modify(attributes, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER);
}

void VerbsLink::establish(Bytes private_data) {
  const bool passive = state_ == State::accepting;
  state_ = State::connected;
  established_ = true;
  heard_ = true;
  device().start_keepalive();
  if (!ending_) {
    may_send_ = !iwarp_ || !passive || device().driver().passive_may_send_first;
    if (!may_send_) timer_.start(kFirstMessageWait, [this] { release_sends(); });
    if (iwarp_ && !passive) post_probe();
  }
  owner_.on_established(private_data);
}

void VerbsLink::on_cm_event(CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_REJECTED || event.type == RDMA_CM_EVENT_DISCONNECTED ||
      (!established_ &&
       (event.type == RDMA_CM_EVENT_UNREACHABLE || event.type == RDMA_CM_EVENT_CONNECT_ERROR)))
    stream_open_ = false;
  if (state_ == State::dialing) return on_dialing_event(event);
  switch (event.type) {
    case RDMA_CM_EVENT_ESTABLISHED:
      if (state_ == State::accepting) establish({});
      return;
    case RDMA_CM_EVENT_DISCONNECTED:
      peer_gone_ = true;
      // Only a peer that saw the connection established can disconnect. Its last word was lost or overtaken.
      if (state_ == State::accepting && !iwarp_) establish({});
      return on_disconnected(event.status);
    case RDMA_CM_EVENT_REJECTED:
      peer_gone_ = true;
      // This is how a peer disconnects that has accepted, but not yet seen the connection established.
      if (established_)
        return end({EndReason::peer_closed, event.status, "the peer left right after accepting"});
      return end({EndReason::refused, event.status, "the peer abandoned the handshake"});
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      // Later it only tells of a changed neighbour. If that matters, the queue pair fails.
      if (state_ == State::accepting)
        end({EndReason::unreachable, event.status, "the requester did not answer"});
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
      if (rdma().rdma_establish(id_.get()) != 0) return end(failed_call(errno, "finish the handshake"));
      return establish(event.private_data());
    case RDMA_CM_EVENT_ESTABLISHED:  // iWARP's driver or an old librdmacm has started the queue pair
      take_queue_pair_back();
      return establish(event.private_data());
    default:
      if (auto ending = dialer_->on_event(*id_, event)) end(std::move(*ending));
  }
}

}  // namespace redat::ia::verbs
