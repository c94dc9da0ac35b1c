#include "dapl/objects/endpoint.h"

#include <algorithm>

#include "cm/service_point.h"
#include "dapl/runtime/balance.h"
#include "dapl/runtime/call.h"

namespace redat::dapl {
namespace {

bool asks_for_datagrams(const DAT_EP_ATTR& attributes) {
  return bits(attributes.service_type) == DAT_IB_SERVICE_TYPE_UD;
}

std::uint32_t count(DAT_COUNT value) { return static_cast<std::uint32_t>(value); }

std::uint64_t id_of(const Use<Evd>& evd) { return evd ? evd->id() : 0; }

}  // namespace

DAT_EP_ATTR Endpoint::default_attributes(const ia::Capabilities& limits, bool datagram) {
  DAT_EP_ATTR attributes{};
  attributes.service_type = datagram ? DAT_SERVICE_TYPE_EXTENSION_BASE : DAT_SERVICE_TYPE_RC;
  attributes.max_message_size = datagram ? limits.mtu : limits.max_message_size;
  attributes.max_rdma_size = datagram ? 0 : limits.max_message_size;
  attributes.recv_completion_flags = attributes.request_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG;
  attributes.max_recv_dtos = attributes.max_request_dtos = 16;
  attributes.max_recv_iov = attributes.max_request_iov = attributes.max_rdma_write_iov =
      std::min(4, limits.max_segments);
  attributes.max_rdma_read_iov = std::min(4, limits.max_read_segments);
  attributes.max_rdma_read_in = std::min(4, limits.max_reads_in);
  attributes.max_rdma_read_out = std::min(4, limits.max_reads_out);
  attributes.srq_soft_hw = DAT_HW_DEFAULT;
  return attributes;
}

Endpoint::Endpoint(Ia& ia, const EndpointConfig& config, Srq* srq)
    : Object(ia, kType),
      connection_(ia.cm(), *this, asks_for_datagrams(config.attributes)),
      published_(connection_.published().counters()),
      srq_(srq),
      datagram_(asks_for_datagrams(config.attributes)) {
  max_length_ = datagram_ ? ia.capabilities().mtu : ia.capabilities().max_message_size;
  shares_receives = srq != nullptr;
  if (srq != nullptr) shared_queue = srq->device_queue();
  connection_.published().set_flag(state::kSharedReceives, srq != nullptr);
  connection_.published().set_flag(state::kTellsStarving, ia.capabilities().tells_starving);
  configure(config);
  ++ia.shards().main().endpoints;  // counted late: if configure() has moved it, this undoes that decrement
}

Endpoint::~Endpoint() {
  silenced_ = true;
  choose_short_paths();
  peers_.reset();
  prepared.reset();
  connection_.apply(cm::Cause::free);
  for (; srq_ && !receives.empty(); receives.pop()) srq_->on_reaped();
  if (srq_) srq_->stop_waiting(*this);
  join_evds(false);
  ia().forget_return(*this);
  --shard().endpoints;
}

void Endpoint::configure(const EndpointConfig& config) {
  const DAT_EP_ATTR& wanted = config.attributes;
  const std::uint32_t request_segments =
      count(std::max({wanted.max_request_iov, wanted.max_rdma_read_iov, wanted.max_rdma_write_iov, 1}));
  ia().adapter().check_queues({count(wanted.max_request_dtos), request_segments,
                               srq_ ? 0 : count(wanted.max_recv_dtos),
                               srq_ ? 0 : count(wanted.max_recv_iov)});
  ia::WorkQueue new_requests(count(wanted.max_request_dtos), request_segments);
  // An endpoint holds a shared receive only while a message is arriving in it.
  ia::WorkQueue new_receives = srq_ ? ia::WorkQueue(2, srq_->max_segments())
                                    : ia::WorkQueue(count(wanted.max_recv_dtos), count(wanted.max_recv_iov));
  for (std::uint32_t sequence = receives.head(); sequence != receives.tail(); ++sequence) {
    const ia::Work& posted = receives.at(sequence);
    if (new_receives.full() || posted.segment_count > new_receives.max_segments() ||
        config.receive_evd == nullptr || config.pz != pz_.get()) {
      ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_NOTREADY,
               "the posted receives do not fit the new settings");
    }
    posted.copy_to(new_receives.next());
    new_receives.push();
  }
  if (peers_) connection_.refuse("changes once its datagram queue pair is in use");
  const bool apart = config.receive_evd != nullptr && config.request_evd != nullptr &&
                     &config.receive_evd->shard() != &config.request_evd->shard();
  if (apart || !movable()) {
    move_to_main_shard(config.receive_evd);
    move_to_main_shard(config.request_evd);
  }

  prepared.reset();
  join_evds(false);
  requests = std::move(new_requests);
  receives = std::move(new_receives);
  pz_.reset(config.pz);
  receive_evd_.reset(config.receive_evd);
  request_evd_.reset(config.request_evd);
  connect_evd_.reset(config.connect_evd);
  // Programs that know nothing of watermarks leave this field 0.
  if (wanted.srq_soft_hw != attributes_.srq_soft_hw)
    soft_watermark_ = wanted.srq_soft_hw > 0 ? count(wanted.srq_soft_hw) : ~0U;
  attributes_ = wanted;
  attributes_.ep_transport_specific_count = attributes_.ep_provider_specific_count = 0;
  attributes_.ep_transport_specific = attributes_.ep_provider_specific = nullptr;
  join_evds(true);

  zone = pz_ ? pz_->zone() : nullptr;
  recent_source_ = recent_sink_ = {};
  const bool solicited_only = (wanted.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0;
  solicited_stream = solicited_only ? receive_evd_.get() : nullptr;
  max_reads_in = count(wanted.max_rdma_read_in);
  max_reads_out = count(wanted.max_rdma_read_out);
  plain_request_flags_ = DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |
                         DAT_COMPLETION_BARRIER_FENCE_FLAG | DAT_COMPLETION_EVD_THRESHOLD_FLAG |
                         DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG |
                         (wanted.request_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG);
  connection_.published().set_evds(id_of(receive_evd_), id_of(request_evd_), id_of(connect_evd_));
  choose_short_paths();
  follow_evds();
  if (zone != nullptr && !datagram_) ia().adapter().prepare(*this);
}

// Sums up the settings that the data path would otherwise test one by one.
void Endpoint::choose_short_paths() {
  short_requests_ = request_evd_ && !datagram_ ? requests.depth() : 0;
  const bool own_receives = receive_evd_ && !srq_;
  short_receives_ = own_receives && receives.max_segments() > 0
                        ? std::min({receives.depth(), soft_watermark_, hard_watermark_})
                        : 0;
  constexpr std::uint32_t kQuiet = DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG;
  plain_receives =
      own_receives && !datagram_ && !silenced_ && (attributes_.recv_completion_flags & kQuiet) == 0;
}

void Endpoint::join_evds(bool joins) {
  for (const auto& [evd, member] :
       {std::pair(receive_evd_.get(), &as_receiver_), {request_evd_.get(), &as_requester_}}) {
    if (evd != nullptr) joins ? evd->members.add(*member) : evd->members.remove(*member);
  }
  free_entries(requests, request_evd_);
  free_entries(receives, receive_evd_);
  const int change = joins ? 1 : -1;
  const std::uint32_t receive_flags = attributes_.recv_completion_flags;
  if (receive_evd_ && (receive_flags & DAT_COMPLETION_UNSIGNALLED_FLAG) != 0)
    receive_evd_->unsignalled_streams += change;
  if (receive_evd_ && (receive_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0)
    receive_evd_->solicited_streams += change;
  if (request_evd_ && (attributes_.request_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG) != 0) {
    request_evd_->unsignalled_streams += change;
  }
}

void Endpoint::describe(DAT_EP_PARAM& param) {
  param.ia_handle = ia().public_handle();
  param.ep_state = cm::info(connection_.state()).dat;
  param.comm = {connection_.local().family(), datagram_ ? SOCK_DGRAM : SOCK_STREAM,
                datagram_ ? IPPROTO_UDP : IPPROTO_TCP};
  if (!queried_ends_) queried_ends_ = std::make_unique<std::array<ia::Address, 2>>();
  *queried_ends_ = {ia().adapter().for_program(connection_.local()),
                    ia().adapter().for_program(connection_.remote().address)};
  param.local_ia_address_ptr = queried_ends_->front().get();
  param.local_port_qual = connection_.local().port();
  param.remote_ia_address_ptr = queried_ends_->back().get();
  param.remote_port_qual = connection_.remote().qualifier;
  param.pz_handle = pz_.handle();
  param.recv_evd_handle = receive_evd_.handle();
  param.request_evd_handle = request_evd_.handle();
  param.connect_evd_handle = connect_evd_.handle();
  param.srq_handle = srq_.handle();
  param.ep_attr = attributes_;
}

Shard& Endpoint::shard_of_evds() const {
  return receive_evd_ ? receive_evd_->shard() : request_evd_ ? request_evd_->shard() : ia().shards().main();
}

// Moves the endpoint to the main shard, where handshakes run, and leaves its EVDs behind. Completed entries
// are freed first, so that a post during the handshake need not touch an EVD whose lock it lacks.
void Endpoint::leave_for_handshake() {
  free_entries(requests, request_evd_);
  free_entries(receives, receive_evd_);
  move_to(ia().shards().main());
}

void Endpoint::follow_evds() {
  const cm::State state = connection_.state();
  state == cm::State::unconnected || state >= cm::State::connected ? move_to(shard_of_evds())
                                                                   : leave_for_handshake();
}

bool Endpoint::reach_evds() {
  if (&shard() == &shard_of_evds() || ia().shards().all_locked()) return true;
  ia().return_soon(*this);
  return false;
}

void Endpoint::move_to(Shard& to) {
  if (&to == &shard()) return;
  --shard().endpoints;
  ++to.endpoints;
  set_shard(to);
  engine_ = to.engine;
  connection_.move_to(*engine_);
}

void Endpoint::check_configured() const {
  if (!pz_) ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_PZ, "the endpoint has no protection zone");
  if (!connect_evd_)
    ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_EVD_CONNECT, "the endpoint has no connection EVD");
}

cm::DatagramPeers& Endpoint::peers() {
  if (!datagram_) invalid_argument(1, "the endpoint is not a datagram endpoint");
  if (!peers_) {
    check_configured();
    peers_ =
        std::make_unique<cm::DatagramPeers>(ia().cm(), connection_, static_cast<cm::DatagramOwner&>(*this),
                                            static_cast<cm::ConnectionOwner&>(*this));
  }
  return *peers_;
}

void Endpoint::connect(const cm::Destination& remote, DAT_TIMEOUT timeout, ia::Bytes private_data) {
  if (!datagram_ || connection_.state() != cm::State::connected) connection_.require(cm::Cause::connect);
  check_configured();
  leave_for_handshake();
  if (datagram_) {
    peers().connect(remote, timeout, private_data);
  } else {
    connection_.connect(remote, timeout, private_data);
  }
  ++counters[DCNT_EP_CONNECT];
  ++ia().counters[datagram_ ? DCNT_IA_CM_AH_REQ_TX : DCNT_IA_CM_REQ_TX];
}

void Endpoint::accept(cm::PendingRequest& request, ia::Bytes private_data) {
  check_argument(request.datagram() == datagram_, 2,
                 "the request and the endpoint have different service types");
  check_configured();
  leave_for_handshake();
  if (datagram_) return peers().accept(request, private_data);
  connection_.accept(request, private_data);
}

DAT_EVENT_DATA Endpoint::connection_data(ia::Bytes private_data) const {
  DAT_EVENT_DATA data{};
  data.connect_event_data = {handle(), static_cast<DAT_COUNT>(private_data.size()), readable(private_data)};
  return data;
}

void Endpoint::on_connection_event(DAT_EVENT_NUMBER event, ia::Bytes private_data) {
  connect_evd_->post(event, connection_data(private_data));
  ++connect_evd_->counters[DCNT_EVD_CONN_CALLBACK];
  const bool was_established = std::exchange(established_, event == DAT_CONNECTION_EVENT_ESTABLISHED);
  if (established_) connection_.published().touch();
  if (event == DAT_CONNECTION_EVENT_PEER_REJECTED) ++ia().counters[DCNT_IA_CM_USER_REJ_RX];
  if (event == DAT_CONNECTION_EVENT_TIMED_OUT) ++ia().counters[DCNT_IA_CM_ERR_TIMEOUT];
  if (event == DAT_CONNECTION_EVENT_NON_PEER_REJECTED) ++ia().counters[DCNT_IA_CM_ERR_REFUSED];
  if (event == DAT_CONNECTION_EVENT_BROKEN) ++ia().counters[DCNT_IA_CM_ERR];
  // A device raises an event when a queue pair will take no more from its SRQ. The stock library reports that
  // as EP_BROKEN, and legacy programs wait for it.
  if (srq_ && was_established && !established_)
    ia().raise_async(DAT_ASYNC_ERROR_EP_BROKEN, handle(), DAT_EP_OTHER_ERROR);
  follow_evds();
}

void Endpoint::on_peer_event(DAT_IB_EVENT_NUMBER event, const DAT_IB_EXTENSION_EVENT_DATA& extension,
                             ia::Bytes private_data) {
  if (event == DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED) ++ia().counters[DCNT_IA_CM_AH_RESOLVED];
  connect_evd_->post(event, connection_data(private_data), extension);
  ++connect_evd_->counters[DCNT_EVD_CONN_CALLBACK];
}

}  // namespace redat::dapl
