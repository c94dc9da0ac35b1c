// Entry points that make and end connections: service points, requests, connects and disconnects.
#include "dapl/objects/service_point.h"
#include "dapl/runtime/call.h"
#include "dapl/runtime/retry.h"

namespace redat::dapl {
namespace {

template <DAT_HANDLE_TYPE Type>
struct LockedSp : Locked<Sp> {
  explicit LockedSp(DAT_HANDLE handle)
      : Locked(handle, Type,
               Type == DAT_HANDLE_TYPE_PSP   ? DAT_INVALID_HANDLE_PSP
               : Type == DAT_HANDLE_TYPE_RSP ? DAT_INVALID_HANDLE_RSP
                                             : DAT_INVALID_HANDLE_CSP) {}
};

Evd& request_evd(Ia& ia, DAT_EVD_HANDLE handle) {
  Evd& evd = sibling<Evd>(ia, handle, DAT_INVALID_HANDLE_EVD_CR);
  if (!evd.takes(DAT_EVD_CR_FLAG)) invalid_handle(DAT_INVALID_HANDLE_EVD_CR);
  return evd;
}

// `position` is the qualifier's place among the call's arguments, for the error's subtype.
cm::Destination destination(Ia& ia, const ia::Address& host, DAT_CONN_QUAL qualifier, int position) {
  check_argument(qualifier != 0, position, "0 is not a qualifier");
  return {host.with_port(ia.capabilities().ports.port_of(qualifier)), qualifier};
}

// `position` is the size's place among the call's arguments; the data pointer follows it.
ia::Bytes checked_data(DAT_COUNT size, const void* data, DAT_COUNT most, int position) {
  check_argument(size >= 0 && size <= most, position,
                 "the private data's size is negative or above max_private_data_size");
  check_argument(size == 0 || data != nullptr, position + 1, "the private data is null");
  return {static_cast<const std::byte*>(data), static_cast<std::size_t>(size)};
}

Sp& create_psp(Ia& ia, const std::optional<cm::Destination>& where, DAT_EVD_HANDLE evd_handle,
               const DAT_PSP_FLAGS& flags, DAT_PSP_HANDLE* result) {
  Evd& evd = request_evd(ia, evd_handle);
  check_argument(bits(flags) <= DAT_PSP_PROVIDER_FLAG, 4, "unknown PSP flags");
  required(result, 5);
  Sp& sp = ia.create<Sp>(DAT_HANDLE_TYPE_PSP, evd,
                         Sp::Options{.where = where, .makes_endpoints = flags == DAT_PSP_PROVIDER_FLAG});
  *result = sp.handle();
  return sp;
}

DAT_RETURN psp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                      DAT_PSP_HANDLE* result) {
  const Locked<Ia> ia(handle);
  create_psp(*ia, destination(*ia, ia->adapter().address(), qualifier, 2), evd, flags, result);
  return DAT_SUCCESS;
}

DAT_RETURN psp_create_any(DAT_IA_HANDLE handle, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                          DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* result) {
  const Locked<Ia> ia(handle);
  DAT_CONN_QUAL& chosen = required(qualifier, 2);
  chosen = create_psp(*ia, {}, evd, flags, result).where().qualifier;
  --ia->counters[DCNT_IA_PSP_CREATE];
  ++ia->counters[DCNT_IA_PSP_CREATE_ANY];
  return DAT_SUCCESS;
}

DAT_RETURN psp_query(DAT_PSP_HANDLE handle, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* result) {
  const LockedSp<DAT_HANDLE_TYPE_PSP> sp(handle);
  query_result(bits(mask), DAT_PSP_FIELD_ALL, result) = {
      sp.ia().public_handle(), sp->where().qualifier, sp->evd(),
      sp->makes_endpoints() ? DAT_PSP_PROVIDER_FLAG : DAT_PSP_CONSUMER_FLAG};
  return DAT_SUCCESS;
}

DAT_RETURN rsp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE endpoint_handle,
                      DAT_EVD_HANDLE evd_handle, DAT_RSP_HANDLE* result) {
  const Locked<Ia> ia(handle);
  Endpoint& endpoint = sibling<Endpoint>(*ia, endpoint_handle);
  Evd& evd = request_evd(*ia, evd_handle);
  DAT_RSP_HANDLE& out = required(result, 5);
  endpoint.connection().require(cm::Cause::reserve);
  endpoint.leave_for_handshake();
  const Sp::Options options{.where = destination(*ia, ia->adapter().address(), qualifier, 2),
                            .reserved = &endpoint};
  out = ia->create<Sp>(DAT_HANDLE_TYPE_RSP, evd, options).handle();
  return DAT_SUCCESS;
}

DAT_RETURN rsp_query(DAT_RSP_HANDLE handle, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* result) {
  const LockedSp<DAT_HANDLE_TYPE_RSP> sp(handle);
  query_result(bits(mask), DAT_RSP_FIELD_ALL, result) = {sp.ia().public_handle(), sp->where().qualifier,
                                                         sp->evd(), sp->reserved_endpoint()};
  return DAT_SUCCESS;
}

DAT_RETURN csp_create(DAT_IA_HANDLE handle, DAT_COMM* given, DAT_IA_ADDRESS_PTR given_address,
                      DAT_EVD_HANDLE evd_handle, DAT_CSP_HANDLE* result) {
  const Locked<Ia> ia(handle);
  Evd& evd = request_evd(*ia, evd_handle);
  const DAT_COMM& comm = required(given, 2);
  DAT_CSP_HANDLE& out = required(result, 5);
  const ia::Address& own = ia->adapter().address();
  if (comm.domain != own.family() || comm.type != SOCK_STREAM ||
      (comm.protocol != 0 && comm.protocol != IPPROTO_TCP)) {
    ia::fail(DAT_COMM_NOT_SUPPORTED, DAT_NO_SUBTYPE,
             "only a TCP stream in the adapter's address family is served");
  }
  const std::optional<ia::Address> given_ip = ia::Address::from(&required(given_address, 3));
  const ia::Address address = given_ip ? *given_ip : ia->adapter().from_program(given_address);
  if (!address.is_wildcard() && !address.same_host(own)) {
    ia::fail(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED, "the address is not the adapter's");
  }
  try {
    out = ia->create<Sp>(DAT_HANDLE_TYPE_CSP, evd,
                         Sp::Options{.where = destination(*ia, own, address.port(), 3), .comm = comm})
              .handle();
  } catch (const ia::Error& error) {
    if (DAT_GET_TYPE(error.code()) != DAT_CONN_QUAL_IN_USE) throw;
    ia::fail(DAT_PORT_IN_USE, DAT_NO_SUBTYPE, error.what());
  }
  return DAT_SUCCESS;
}

DAT_RETURN csp_query(DAT_CSP_HANDLE handle, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM* result) {
  const LockedSp<DAT_HANDLE_TYPE_CSP> sp(handle);
  query_result(bits(mask), DAT_CSP_FIELD_ALL, result) = {sp.ia().public_handle(), &sp->comm(),
                                                         sp->where().address.get(), sp->evd()};
  return DAT_SUCCESS;
}

template <DAT_HANDLE_TYPE Type>
DAT_RETURN sp_free(DAT_HANDLE handle) {
  const LockedSp<Type> sp(handle);
  sp.ia().destroy(*sp);
  return DAT_SUCCESS;
}

DAT_RETURN cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* result) {
  const Locked<Cr> cr(handle);
  const ia::Bytes data = cr->request().private_data();
  query_result(bits(mask), DAT_CR_FIELD_ALL, result) = {
      cr->request().caller().get(), cr->request().ends().remote.port(), static_cast<DAT_COUNT>(data.size()),
      readable(data), cr->endpoint() != nullptr ? cr->endpoint()->handle() : DAT_HANDLE_NULL};
  return DAT_SUCCESS;
}

DAT_RETURN cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE endpoint_handle, DAT_COUNT size, DAT_PVOID data) {
  const Locked<Cr> cr(handle);
  if (cr->endpoint() != nullptr && endpoint_handle != DAT_HANDLE_NULL) invalid_handle(Endpoint::kInvalid);
  Endpoint& endpoint =
      cr->endpoint() != nullptr ? *cr->endpoint() : sibling<Endpoint>(cr.ia(), endpoint_handle);
  const ia::Bytes reply = checked_data(size, data, cr.ia().capabilities().max_reply_private_data, 3);
  // An endpoint that is reserved for another connection request cannot take this one.
  const cm::State state = endpoint.connection().state();
  const bool available =
      state == cm::State::unconnected || (endpoint.is_datagram() && state == cm::State::connected);
  if (cr->endpoint() == nullptr && !available) endpoint.connection().refuse("accept");
  endpoint.accept(cr->request(), reply);
  ++cr.ia().counters[DCNT_IA_SP_CR_ACCEPTED];
  ++cr.ia().counters[DCNT_IA_CM_REP_TX];
  cr.ia().destroy(*cr);
  cr.ia().on_handshake();
  return DAT_SUCCESS;
}

DAT_RETURN cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID data) {
  const Locked<Cr> cr(handle);
  cr->request().reject(checked_data(size, data, cr.ia().capabilities().max_reply_private_data, 2),
                       "the application rejected it");
  ++cr.ia().counters[DCNT_IA_SP_CR_REJECTED];
  ++cr.ia().counters[DCNT_IA_CM_USER_REJ_TX];
  cr.ia().destroy(*cr);
  return DAT_SUCCESS;
}

DAT_RETURN cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qualifier) {
  const Locked<Cr> cr(handle);
  for (const DAT_HANDLE_TYPE type : {DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP, DAT_HANDLE_TYPE_CSP}) {
    for (const auto& object : cr.ia().all(type)) {
      auto& sp = static_cast<Sp&>(*object);
      if (sp.where().qualifier != qualifier) continue;
      if (cr->request().open()) sp.raise(cr->request().for_handoff());
      cr.ia().destroy(*cr);
      return DAT_SUCCESS;
    }
  }
  invalid_argument(2, "the adapter has no service point on that qualifier");
}

// `position` is the timeout's place among the call's arguments; the private data follows it.
void connect(Endpoint& endpoint, const cm::Destination& remote, DAT_TIMEOUT timeout, DAT_COUNT size,
             const void* data, int position) {
  check_argument(timeout != 0, position, "the timeout is 0");
  const ia::Bytes request =
      checked_data(size, data, endpoint.ia().capabilities().max_private_data, position + 1);
  endpoint.connect(remote, timeout, request);
  endpoint.ia().on_handshake();
}

DAT_RETURN ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                      DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, DAT_QOS qos,
                      DAT_CONNECT_FLAGS flags) {
  const Locked<Endpoint> endpoint(handle);
  check_qos(qos);
  check_argument(bits(flags) <= (DAT_CONNECT_MULTIPATH_REQUESTED_FLAG | DAT_CONNECT_MULTIPATH_REQUIRED_FLAG),
                 8, "unknown connect flags");
  const bool required = (flags & DAT_CONNECT_MULTIPATH_REQUIRED_FLAG) != 0;
  require_capability(!required || (endpoint.ia().capabilities().multipath && !endpoint->is_datagram()),
                     "multipath");
  cm::Destination remote =
      destination(endpoint.ia(), endpoint.ia().adapter().from_program(address), qualifier, 3);
  if (bits(flags) != 0) remote.multipath = required ? ia::Multipath::required : ia::Multipath::requested;
  connect(*endpoint, remote, timeout, size, data, 4);
  return DAT_SUCCESS;
}

DAT_RETURN ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model_handle, DAT_TIMEOUT timeout,
                          DAT_COUNT size, DAT_PVOID data, DAT_QOS qos) {
  const Locked<Endpoint> endpoint(handle);
  Endpoint& model = sibling<Endpoint>(endpoint.ia(), model_handle);
  check_qos(qos);
  if (model.connection().state() != cm::State::connected || model.is_datagram())
    model.connection().refuse("being duplicated");
  connect(*endpoint, model.connection().remote(), timeout, size, data, 3);
  return DAT_SUCCESS;
}

DAT_RETURN ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR given, DAT_TIMEOUT timeout,
                             DAT_COUNT size, DAT_PVOID data) {
  const Locked<Endpoint> endpoint(handle);
  const ia::Address address = endpoint.ia().adapter().from_program(given);
  connect(*endpoint, destination(endpoint.ia(), address, address.port(), 2), timeout, size, data, 3);
  return DAT_SUCCESS;
}

void apply_call(Endpoint& endpoint, cm::Cause call) {
  endpoint.connection().require(call);
  endpoint.connection().apply(call);
}

// Returns false if the end of the connection is postponed, because a shm peer is inside a cross-memory copy
// or a device is still flushing. The caller then retries resume().
bool start_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  const Locked<Endpoint> endpoint(handle);
  check_argument(bits(flags) <= DAT_CLOSE_GRACEFUL_FLAG, 2, "unknown close flags");
  if (endpoint->is_datagram()) return true;
  endpoint->connection().resume();  // apply a handshake's outcome that was postponed
  apply_call(*endpoint, flags == DAT_CLOSE_GRACEFUL_FLAG ? cm::Cause::disconnect_gracefully
                                                         : cm::Cause::disconnect_abruptly);
  ++endpoint->counters[DCNT_EP_DISCONNECT];
  return endpoint->connection().resume();
}

DAT_RETURN ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  if (!start_disconnect(handle, flags))
    retry_until([handle] { return Locked<Endpoint>(handle)->connection().resume(); });
  return DAT_SUCCESS;
}

DAT_RETURN ep_reset(DAT_EP_HANDLE handle) {
  apply_call(*Locked<Endpoint>(handle), cm::Cause::reset);
  return DAT_SUCCESS;
}

}  // namespace

void add_connection_calls(DAT_PROVIDER& table) {
  table.psp_create_func = entry<psp_create, "dat_psp_create">;
  table.psp_create_any_func = entry<psp_create_any, "dat_psp_create_any">;
  table.psp_query_func = entry<psp_query, "dat_psp_query">;
  table.psp_free_func = entry<sp_free<DAT_HANDLE_TYPE_PSP>, "dat_psp_free">;
  table.rsp_create_func = entry<rsp_create, "dat_rsp_create">;
  table.rsp_query_func = entry<rsp_query, "dat_rsp_query">;
  table.rsp_free_func = entry<sp_free<DAT_HANDLE_TYPE_RSP>, "dat_rsp_free">;
  table.csp_create_func = entry<csp_create, "dat_csp_create">;
  table.csp_query_func = entry<csp_query, "dat_csp_query">;
  table.csp_free_func = entry<sp_free<DAT_HANDLE_TYPE_CSP>, "dat_csp_free">;
  table.cr_query_func = entry<cr_query, "dat_cr_query">;
  table.cr_accept_func = entry<cr_accept, "dat_cr_accept">;
  table.cr_reject_func = entry<cr_reject, "dat_cr_reject">;
  table.cr_handoff_func = entry<cr_handoff, "dat_cr_handoff">;
  table.ep_connect_func = entry<ep_connect, "dat_ep_connect">;
  table.ep_dup_connect_func = entry<ep_dup_connect, "dat_ep_dup_connect">;
  table.ep_common_connect_func = entry<ep_common_connect, "dat_ep_common_connect">;
  table.ep_disconnect_func = entry<ep_disconnect, "dat_ep_disconnect">;
  table.ep_reset_func = entry<ep_reset, "dat_ep_reset">;
}

}  // namespace redat::dapl
