#include "dapl/objects/service_point.h"

#include "dapl/runtime/call.h"

namespace redat::dapl {

Sp::Sp(Ia& ia, DAT_HANDLE_TYPE type, Evd& evd, const Options& options)
    : Object(ia, type),
      evd_(&evd),
      makes_endpoints_(options.makes_endpoints),
      reserved_(options.reserved != nullptr ? options.reserved->handle() : DAT_HANDLE_NULL),
      comm_(options.comm) {
  const auto backlog = static_cast<std::uint64_t>(evd.length());
  const state::ServiceKind kind = type == DAT_HANDLE_TYPE_PSP   ? state::ServiceKind::psp
                                  : type == DAT_HANDLE_TYPE_RSP ? state::ServiceKind::rsp
                                                                : state::ServiceKind::csp;
  listener_ = options.where
                  ? std::make_unique<cm::ServicePoint>(ia.cm(), *this, kind, *options.where, backlog)
                  : cm::ServicePoint::on_any(ia.cm(), *this, backlog);
  if (options.reserved != nullptr) options.reserved->connection().apply(cm::Cause::reserve);
  ++ia.counters[DCNT_IA_CM_LISTEN];
}

Sp::~Sp() {
  if (reserved_ != DAT_HANDLE_NULL && !used_)
    ia().find<Endpoint>(reserved_)->connection().apply(cm::Cause::release);
}

void Sp::raise(std::unique_ptr<ia::Request>& request) {
  const bool datagram = request->datagram;
  ++ia().counters[datagram ? DCNT_IA_CM_AH_REQ_RX : DCNT_IA_CM_REQ_RX];
  if (used_)
    ia::fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE, "the reserved service point has had its one request");
  if (evd_->queued_requests() >= evd_->length()) {
    ++ia().counters[DCNT_IA_CM_ERR_REQ_FULLQ];
    // Reported once until a request finds room again, so that a storm cannot fill the asynchronous EVD too.
    if (!std::exchange(overflow_reported_, true)) {
      ia().raise_async(DAT_ASYNC_ERROR_EVD_OVERFLOW, evd_.handle(), DAT_EVD_OVERFLOW_ERROR);
    }
    ia::fail(
        DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD,
        "the request queue is full: its EVD holds " + std::to_string(evd_->length()) + " unread requests");
  }
  overflow_reported_ = false;

  Endpoint* endpoint = ia().find<Endpoint>(reserved_);
  if (makes_endpoints_) {
    ia().check_room(Endpoint::kType, ia().capabilities().max_endpoints, DAT_RESOURCE_TEP);
    endpoint = &ia().create<Endpoint>(
        EndpointConfig{.attributes = Endpoint::default_attributes(ia().capabilities(), datagram)}, nullptr);
  }
  Cr* cr = nullptr;
  try {
    cr = &ia().create<Cr>(listener_->id(), request, endpoint);
  } catch (...) {
    if (makes_endpoints_) ia().destroy(*endpoint);
    throw;
  }
  if (endpoint != nullptr) endpoint->connection().apply(cm::Cause::request);
  used_ = reserved_ != DAT_HANDLE_NULL;
  ++ia().counters[DCNT_IA_SP_CR];

  DAT_EVENT_DATA data{};
  data.cr_arrival_event_data = {{handle()}, ia().address().get(), where().qualifier, cr->handle(), DAT_FALSE};
  if (!datagram) return evd_->post(DAT_CONNECTION_REQUEST_EVENT, data);
  DAT_IB_EXTENSION_EVENT_DATA extension{};
  extension.type = DAT_IB_UD_CONNECT_REQUEST;
  evd_->post(DAT_IB_UD_CONNECTION_REQUEST_EVENT, data, extension);
}

Cr::~Cr() {
  if (endpoint_ == nullptr) return;
  const bool made_here = endpoint_->connection().state() == cm::State::tentative;
  endpoint_->connection().apply(cm::Cause::reject);
  if (made_here) ia().destroy(*endpoint_);
}

}  // namespace redat::dapl
