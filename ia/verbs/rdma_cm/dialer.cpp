#include "ia/verbs/rdma_cm/dialer.h"

#include <algorithm>

#include "ia/verbs/ports.h"
#include "ia/verbs/rdma_cm/wire.h"

namespace redat::ia::verbs {
namespace {

// The InfiniBand connection manager's reasons for a reject, and the statuses of a lookup's reply.
constexpr int kRejectNoResources = 3;
constexpr int kRejectTimeout = 4;
constexpr int kRejectNoService = 8;
constexpr int kRejectStale = 10;
constexpr int kRejectByConsumer = 28;
constexpr int kLookupNoService = 1;

std::string reject_text(int status) {
  switch (status) {
    case kRejectNoResources:
      return "it is out of resources";
    case kRejectTimeout:
      return "it gave up waiting";
    case kRejectStale:
      return "it still holds an old connection of this queue pair";
    case kRejectByConsumer:
      return "its request queue is full, or its listener has gone";
    default:
      return status < 0 ? errno_text(-status) : "status " + std::to_string(status);
  }
}

}  // namespace

Dialer::Dialer(RdmaCm& manager, rdma_cm_id& id, const Address& remote)
    : manager_(manager),
      local_(source_for(manager.address(), remote)),
      remote_(remote),
      retries_left_(manager.address_resolution.retries) {
  if (remote_.family() == AF_INET6) {
    // The scope that came with a link-local address is the peer's number for its interface.
    reinterpret_cast<sockaddr_in6*>(remote_.get())->sin6_scope_id =
        reinterpret_cast<const sockaddr_in6*>(local_.get())->sin6_scope_id;
  }
  if (const int error = resolve_address(id)) fail_errno(error, "resolve " + remote.host_text());
}

int Dialer::resolve_address(rdma_cm_id& id) {
  return foreign(rdmacm().rdma_resolve_addr, &id, local_.get(), remote_.get(),
                 manager_.address_resolution.timeout_ms) == 0
             ? 0
             : errno;
}

std::optional<Ending> Dialer::resolve_route(rdma_cm_id& id) {
  const StandardStreamGuard guard;  // on InfiniBand it may open a socket to ibacm
  if (foreign(rdmacm().rdma_resolve_route, &id, manager_.route_resolution.timeout_ms) == 0) return {};
  return unreachable(-errno, "there is no path to");
}

std::optional<Ending> Dialer::on_event(rdma_cm_id& id, const CmEvent& event) {
  const auto may_retry = [&] { return event.status == -ETIMEDOUT && retries_left_-- > 0; };
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (!manager_.owns(id)) return unreachable(-ENETUNREACH, "another RDMA device has the route to");
      local_ = local_address(id);
      address_resolved_ = true;
      retries_left_ = manager_.route_resolution.retries;
      return resolve_route(id);
    case RDMA_CM_EVENT_ADDR_ERROR:
      if (may_retry() && resolve_address(id) == 0) return {};
      return unreachable(event.status, "cannot resolve the address of");
    case RDMA_CM_EVENT_ROUTE_ERROR:
      if (may_retry()) return resolve_route(id);
      return unreachable(event.status, "there is no path to");
    case RDMA_CM_EVENT_UNREACHABLE:
      // This is also how a lookup is refused.
      if (id.qp_type == IBV_QPT_UD && event.status > 0) return refusal(id, event);
      return unreachable(event.status, "there is no answer from");
    case RDMA_CM_EVENT_REJECTED:
      return refusal(id, event);
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_DISCONNECTED:
      if (event.status == -EHOSTUNREACH || event.status == -ENETUNREACH) {
        return unreachable(event.status, "there is no route to");
      }
      return Ending{EndReason::refused, event.status,
                    "the handshake with " + remote_.text() + " failed: " + reject_text(event.status)};
    default:
      return {};
  }
}

const char* Dialer::unreached() const {
  return address_resolved_ ? "no path to the host was found" : "the host's address did not resolve";
}

Ending Dialer::on_connect_error(int error) const {
  if (error == ECONNREFUSED) return no_listener(-error);
  if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH)
    return unreachable(-error, "there is no answer from");
  return failed_call(error, "send the connection request");
}

Ending Dialer::no_listener(int status) const {
  return {EndReason::no_listener, status, "nothing listens at " + remote_.text()};
}

Ending Dialer::unreachable(int status, const std::string& what) const {
  std::string reason = what + " " + remote_.host_text();
  if (status < 0) reason += ": " + errno_text(-status);
  return {EndReason::unreachable, status, reason + manager_.device().unreachable_hint()};
}

Ending Dialer::refusal(const rdma_cm_id& id, const CmEvent& event) const {
  const Bytes data = event.private_data();
  if (data.size() >= kRejectMark.size() && std::equal(kRejectMark.begin(), kRejectMark.end(), data.begin())) {
    return {EndReason::rejected, event.status,
            "the application at " + remote_.text() + " rejected the request",
            data.subspan(kRejectMark.size())};
  }
  // iWARP drivers give either status for both, but only a listener can send data.
  const bool vacant = manager_.device().is_iwarp()
                          ? (event.status == -ECONNREFUSED || event.status == -ECONNRESET) && data.empty()
                      : id.qp_type == IBV_QPT_UD ? event.status == kLookupNoService
                                                 : event.status == kRejectNoService;
  if (vacant) return no_listener(event.status);
  return {EndReason::refused, event.status,
          remote_.text() + " refused the request: " + reject_text(event.status)};
}

}  // namespace redat::ia::verbs
