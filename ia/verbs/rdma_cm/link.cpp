#include "ia/verbs/rdma_cm/link.h"

#include <algorithm>

#include "ia/os/survive.h"
#include "ia/verbs/rdma_cm/wire.h"

namespace redat::ia::verbs {
namespace {

constexpr std::chrono::milliseconds kLastMessageWait{100};

std::uint8_t read_depth(unsigned wanted, int device_limit) {
  // 255 would mean "the device's limit" to librdmacm.
  return static_cast<std::uint8_t>(std::min({wanted, static_cast<unsigned>(device_limit), 254U}));
}

bool library_starts_queue_pairs() { return rdmacm().rdma_establish == nullptr; }

}  // namespace

CmLink::CmLink(RdmaCm& manager, LinkOwner& owner, WorkOwner& work)
    : VerbsLink(manager.device(), owner, work),
      manager_(manager),
      notify_timer_(device().engine()),
      connector_watch_(device().engine()) {}

rdma_conn_param CmLink::parameters(Bytes private_data, std::size_t limit, unsigned reads_in,
                                   unsigned reads_out) const {
  rdma_conn_param result = carrying(private_data, manager_.room(limit));
  result.responder_resources = read_depth(reads_in, device().limits().max_qp_rd_atom);
  result.initiator_depth = read_depth(reads_out, device().limits().max_qp_init_rd_atom);
  result.flow_control = 1;
  result.retry_count = kMostRetries;
  result.rnr_retry_count = kMostRetries;
  result.srq = work().shared_queue != nullptr ? 1 : 0;
  result.qp_num = info().queue_pair;
  return result;
}

void CmLink::connect(const Address& remote, Bytes private_data) {
  check_fits(private_data, manager_.room(kRequestRoom));
  request_data_.assign(private_data.begin(), private_data.end());
  id_ = manager_.create_id(*this, RDMA_PS_TCP);
  dialer_.emplace(manager_, *id_, remote);
  set_ends(dialer_->local(), remote);
  prepare_queue_pair(State::dialing);
}

void CmLink::send_request() {
  set_ends(dialer_->local(), info().remote);
  // Some iWARP devices do a read of their own while they connect.
  rdma_conn_param offer = parameters(request_data_, kRequestRoom, std::max(work().max_reads_in, 1U),
                                     std::max(work().max_reads_out, 1U));
  requested_ = true;
  if (!device().is_iwarp()) {
    if (library_starts_queue_pairs()) id_->qp = pair().handle();
    if (foreign(rdmacm().rdma_connect, id_.get(), &offer) != 0) end(dialer_->on_connect_error(errno));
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

void CmLink::on_connect_returned() {
  connector_watch_.stop();
  const int error = connector_->error();
  connector_.reset();
  if (error == 0) return;
  stream_open_ = false;
  end(dialer_->on_connect_error(error));
}

const char* CmLink::unreached() const {
  if (state() != State::dialing) return nullptr;
  if (!requested_) return dialer_->unreached();
  return connector_ && device().driver().connects_synchronously ? "the host did not answer" : nullptr;
}

void CmLink::accept(CmId& id, const rdma_conn_param& offer, Bytes private_data) {
  prepare_queue_pair(State::accepting);
  // The offer's depths are already as seen from this side.
  rdma_conn_param answer =
      parameters(private_data, kRejectRoom, offer.responder_resources, offer.initiator_depth);
  id_ = std::move(id);
  id_->context = static_cast<CmHandler*>(this);
  set_ends(local_address(*id_), remote_address(*id_));
  if (library_starts_queue_pairs()) id_->qp = pair().handle();
  int error = id_->qp == nullptr ? follow_path(&answer) : 0;
  if (error == 0 && foreign(rdmacm().rdma_accept, id_.get(), &answer) != 0) error = errno;
  take_queue_pair_back();
  stream_open_ = device().is_iwarp() && error == 0;
  if (answer.initiator_depth == 0) forbid_reads();
  if (error != 0) end_soon(failed_call(error, "accept the request; the requester may have given up"));
}

int CmLink::follow_path(const rdma_conn_param* accepted) {
  // RoCE has no partitions, so the first state can only be wrong about the port.
  const bool initialized =
      !device().is_iwarp() && !device().is_infiniband() && id_->port_num == device().port_number();
  return make_ready(initialized ? IBV_QPS_RTR : IBV_QPS_INIT, [&](ibv_qp_attr& attributes, int& mask) {
    if (rdmacm().rdma_init_qp_attr(id_.get(), &attributes, &mask) != 0) return errno;
    if (accepted != nullptr) {
      attributes.max_dest_rd_atomic = accepted->responder_resources;
      attributes.max_rd_atomic = accepted->initiator_depth;
    }
    return 0;
  });
}

// Takes the queue pair back from a librdmacm that has moved it through its states. Of our tuning, only the
// RNR timer can still be set, whose default would hold a send up for 655 ms. A failure costs only that delay.
void CmLink::take_queue_pair_back() {
  if (std::exchange(id_->qp, nullptr) == nullptr || device().is_iwarp()) return;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTS;
  attributes.min_rnr_timer = device().tuning().rnr_timer;
  pair().modify(attributes, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER);
}

// The handshake's last message is usually just behind the data, so the kernel is told only if it stays away.
// A disconnect right after rdma_notify can leave the kernel repeating its reply for a minute, and
// rdma_destroy_id waits for that.
void CmLink::on_early_data() {
  if (notify_timer_.running()) return;
  survive([this] {
    notify_timer_.start(kLastMessageWait, [this] {
      if (id_) rdmacm().rdma_notify(id_.get(), IBV_EVENT_COMM_EST);
    });
  });
}

void CmLink::on_cm_event(CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_REJECTED || event.type == RDMA_CM_EVENT_DISCONNECTED ||
      (!was_established() &&
       (event.type == RDMA_CM_EVENT_UNREACHABLE || event.type == RDMA_CM_EVENT_CONNECT_ERROR)))
    stream_open_ = false;
  if (state() == State::dialing) return on_dialing_event(event);
  switch (event.type) {
    case RDMA_CM_EVENT_ESTABLISHED:
      notify_timer_.cancel();
      if (state() == State::accepting) establish({});
      return;
    case RDMA_CM_EVENT_DISCONNECTED:
      return on_disconnected(event.status);
    case RDMA_CM_EVENT_REJECTED:
      on_peer_gone();
      // This is how a peer disconnects that has accepted, but not yet seen the connection established.
      if (was_established())
        return end({EndReason::peer_closed, event.status, "the peer left right after accepting"});
      return end({EndReason::refused, event.status, "the peer abandoned the handshake"});
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      // Later it only tells of a changed neighbour. If that matters, the queue pair fails.
      if (state() == State::accepting)
        end({EndReason::unreachable, event.status, "the requester did not answer"});
      return;
    default:
      return;
  }
}

void CmLink::on_dialing_event(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return send_request();
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      if (const int error = follow_path(nullptr)) return end(failed_call(error, "start the queue pair"));
      if (rdmacm().rdma_establish(id_.get()) != 0) return end(failed_call(errno, "finish the handshake"));
      return establish(event.private_data());
    case RDMA_CM_EVENT_ESTABLISHED:  // iWARP's driver or an old librdmacm has started the queue pair
      take_queue_pair_back();
      return establish(event.private_data());
    default:
      if (auto ending = dialer_->on_event(*id_, event)) end(std::move(*ending));
  }
}

// The error state would reset the TCP connection, and lose what has completed here but not yet arrived.
bool CmLink::try_to_close_stream(bool late) {
  if (!was_established() || !stream_open_) return true;
  if (!std::exchange(closing_, true)) {
    pair().move_to(IBV_QPS_SQD);
    rdmacm().rdma_disconnect(id_.get());
  }
  return late;
}

void CmLink::release_queue_pair() {
  connector_watch_.stop();
  if (id_) id_->qp = nullptr;
  if (!stream_open_ || device().lost()) {
    return VerbsLink::release_queue_pair();
  }
  auto remains = std::make_shared<Remains>();
  remains->pair = abandon_queue_pair(remains->parents);
  remains->parents.push_back(manager_.channel().handle());
  id_->context = nullptr;
  remains->connector = std::move(connector_);
  remains->id = std::move(id_);
  destroy_in_background(std::move(remains));
}

void CmLink::hang_up() noexcept {
  notify_timer_.cancel();
  connector_.reset();
  // Destroying an id answers a disconnect and abandons a handshake.
  if (id_ && was_established() && !peer_has_gone() && !device().is_iwarp() && !device().lost()) {
    manager_.channel().disconnect(std::move(id_));
  }
  id_.reset();
}

}  // namespace redat::ia::verbs
