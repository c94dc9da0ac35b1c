// Entry points that make, inspect, change and free endpoints.
#include <cstring>

#include "dapl/objects/endpoint.h"
#include "dapl/runtime/call.h"
#include "dapl/runtime/retry.h"

namespace redat::dapl {
namespace {

Evd* evd_for(Ia& ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS stream, DAT_RETURN_SUBTYPE subtype) {
  Evd* const evd = optional_sibling<Evd>(ia, handle, subtype);
  if (evd != nullptr && !evd->takes(stream)) invalid_handle(subtype);
  return evd;
}

EndpointConfig config_of(Ia& ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive, DAT_EVD_HANDLE request,
                         DAT_EVD_HANDLE connect) {
  return {optional_sibling<Pz>(ia, pz), evd_for(ia, receive, DAT_EVD_DTO_FLAG, DAT_INVALID_HANDLE_EVD_RECV),
          evd_for(ia, request, DAT_EVD_DTO_FLAG, DAT_INVALID_HANDLE_EVD_REQUEST),
          evd_for(ia, connect, DAT_EVD_CONNECTION_FLAG, DAT_INVALID_HANDLE_EVD_CONN)};
}

void require_service(const ia::Capabilities& limits, DAT_SERVICE_TYPE type) {
  if (type == DAT_SERVICE_TYPE_RC) return require_capability(limits.connections, "connected endpoints");
  require_capability(limits.datagrams, "datagram endpoints");
}

// max_message_size and max_rdma_size are not checked, here or at a post: legacy programs give 0 and then move
// megabytes.
void check_attributes(const ia::Capabilities& limits, const EndpointConfig& config, bool has_srq,
                      int position) {
  const DAT_EP_ATTR& wanted = config.attributes;
  const auto check = [position](bool valid, const char* reason) { check_argument(valid, position, reason); };
  const auto within = [](DAT_COUNT value, DAT_COUNT most) { return value >= 0 && value <= most; };
  constexpr std::uint32_t kFlags = DAT_COMPLETION_SOLICITED_WAIT_FLAG | DAT_COMPLETION_UNSIGNALLED_FLAG |
                                   DAT_COMPLETION_EVD_THRESHOLD_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG |
                                   DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;
  check(bits(wanted.service_type) <= DAT_IB_SERVICE_TYPE_UD, "unknown service type");
  require_service(limits, wanted.service_type);
  check_qos(wanted.qos);
  check((bits(wanted.recv_completion_flags) & ~kFlags) == 0,
        "recv_completion_flags has a flag that receives cannot have");
  check((bits(wanted.request_completion_flags) & ~(kFlags | DAT_COMPLETION_SUPPRESS_FLAG)) == 0,
        "unknown request_completion_flags");
  check(within(wanted.max_request_dtos, limits.max_queue_depth) &&
            within(wanted.max_recv_dtos, limits.max_queue_depth),
        "a queue depth is negative or above max_dto_per_ep");
  check(within(wanted.max_request_iov, limits.max_segments) &&
            within(wanted.max_recv_iov, limits.max_segments) &&
            within(wanted.max_rdma_write_iov, limits.max_segments) &&
            within(wanted.max_rdma_read_iov, limits.max_segments),
        "a segment count is negative or above max_iov_segments_per_dto");
  check(within(wanted.max_rdma_read_in, limits.max_reads_in) &&
            within(wanted.max_rdma_read_out, limits.max_reads_out),
        "a number of RDMA reads is negative or above max_rdma_read_per_ep");
  check(config.request_evd == nullptr || wanted.max_request_dtos > 0,
        "there is a request EVD but max_request_dtos is 0");
  check(config.receive_evd == nullptr || wanted.max_recv_dtos > 0 || has_srq,
        "there is a receive EVD but max_recv_dtos is 0");
}

DAT_EP_HANDLE create(Ia& ia, EndpointConfig config, Srq* srq, const DAT_EP_ATTR* attributes, int position) {
  config.attributes = Endpoint::default_attributes(ia.capabilities(), false);
  if (attributes != nullptr) {
    std::memcpy(&config.attributes, attributes, sizeof *attributes);
    check_attributes(ia.capabilities(), config, srq != nullptr, position);
    check_argument(config.request_evd != nullptr || attributes->max_request_dtos == 0, position,
                   "max_request_dtos needs a request EVD");
    check_argument(config.receive_evd != nullptr || attributes->max_recv_dtos == 0, position,
                   "max_recv_dtos needs a receive EVD");
  } else {
    require_service(ia.capabilities(), config.attributes.service_type);
  }
  ia.check_room(Endpoint::kType, ia.capabilities().max_endpoints, DAT_RESOURCE_TEP);
  return ia.create<Endpoint>(config, srq).handle();
}

DAT_RETURN ep_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive, DAT_EVD_HANDLE request,
                     DAT_EVD_HANDLE connect, const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* result) {
  const Locked<Ia> ia(handle);
  const EndpointConfig config = config_of(*ia, pz, receive, request, connect);
  DAT_EP_HANDLE& out = required(result, 7);
  out = create(*ia, config, nullptr, attributes, 6);
  return DAT_SUCCESS;
}

DAT_RETURN ep_create_with_srq(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive,
                              DAT_EVD_HANDLE request, DAT_EVD_HANDLE connect, DAT_SRQ_HANDLE srq_handle,
                              const DAT_EP_ATTR* attributes, DAT_EP_HANDLE* result) {
  const Locked<Ia> ia(handle);
  const EndpointConfig config = config_of(*ia, pz, receive, request, connect);
  Srq& srq = sibling<Srq>(*ia, srq_handle);
  if (config.receive_evd == nullptr) invalid_handle(DAT_INVALID_HANDLE_EVD_RECV);
  DAT_EP_HANDLE& out = required(result, 8);
  out = create(*ia, config, &srq, attributes, 7);
  return DAT_SUCCESS;
}

DAT_RETURN ep_query(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM* result) {
  const Locked<Endpoint> endpoint(handle);
  endpoint->describe(query_result(mask, DAT_EP_FIELD_ALL, result));
  return DAT_SUCCESS;
}

DAT_RETURN ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* changes) {
  constexpr DAT_EP_PARAM_MASK kChangeable = DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
                                            DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                                            DAT_EP_FIELD_CONNECT_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_ALL;
  const Locked<Endpoint> endpoint(handle);
  check_argument((mask & ~kChangeable) == 0, 2, "the mask names a field that cannot be changed");
  required(changes, 3);
  const cm::State state = endpoint->connection().state();
  const bool zone_is_open = state == cm::State::unconnected || state == cm::State::tentative;
  if (!zone_is_open && ((state != cm::State::reserved && state != cm::State::passive) ||
                        (mask & DAT_EP_FIELD_PZ_HANDLE) != 0)) {
    endpoint->connection().refuse("this change");
  }

  DAT_EP_PARAM param{};
  endpoint->describe(param);
  const auto take = [&]<typename T>(DAT_EP_PARAM_MASK field, T& value, const T& changed) {
    if ((mask & field) != 0) std::memcpy(&value, &changed, sizeof(T));
  };
  const auto take_attribute = [&](DAT_EP_PARAM_MASK field, auto member) {
    take(field, param.ep_attr.*member, changes->ep_attr.*member);
  };
  take(DAT_EP_FIELD_PZ_HANDLE, param.pz_handle, changes->pz_handle);
  take(DAT_EP_FIELD_RECV_EVD_HANDLE, param.recv_evd_handle, changes->recv_evd_handle);
  take(DAT_EP_FIELD_REQUEST_EVD_HANDLE, param.request_evd_handle, changes->request_evd_handle);
  take(DAT_EP_FIELD_CONNECT_EVD_HANDLE, param.connect_evd_handle, changes->connect_evd_handle);
  take_attribute(DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE, &DAT_EP_ATTR::service_type);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, &DAT_EP_ATTR::max_message_size);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, &DAT_EP_ATTR::max_rdma_size);
  take_attribute(DAT_EP_FIELD_EP_ATTR_QOS, &DAT_EP_ATTR::qos);
  take_attribute(DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &DAT_EP_ATTR::recv_completion_flags);
  take_attribute(DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS, &DAT_EP_ATTR::request_completion_flags);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &DAT_EP_ATTR::max_recv_dtos);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &DAT_EP_ATTR::max_request_dtos);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &DAT_EP_ATTR::max_recv_iov);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV, &DAT_EP_ATTR::max_request_iov);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN, &DAT_EP_ATTR::max_rdma_read_in);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, &DAT_EP_ATTR::max_rdma_read_out);
  take_attribute(DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW, &DAT_EP_ATTR::srq_soft_hw);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV, &DAT_EP_ATTR::max_rdma_read_iov);
  take_attribute(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV, &DAT_EP_ATTR::max_rdma_write_iov);

  EndpointConfig config = config_of(endpoint.ia(), param.pz_handle, param.recv_evd_handle,
                                    param.request_evd_handle, param.connect_evd_handle);
  config.attributes = param.ep_attr;
  check_attributes(endpoint.ia().capabilities(), config, endpoint->has_srq(), 3);
  check_argument(endpoint->is_datagram() == (param.ep_attr.service_type != DAT_SERVICE_TYPE_RC), 3,
                 "the service type cannot be changed");
  if (endpoint->has_srq() && config.receive_evd == nullptr) invalid_handle(DAT_INVALID_HANDLE_EVD_RECV);
  endpoint->configure(config);
  return DAT_SUCCESS;
}

DAT_RETURN ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE* state, DAT_BOOLEAN* receives_idle,
                         DAT_BOOLEAN* requests_idle) {
  const LockedInShard<Endpoint> endpoint(handle);
  if (requests_idle != nullptr && endpoint->has_requests()) endpoint->hurry_requests();
  if (state != nullptr) *state = cm::info(endpoint->connection().state()).dat;
  if (receives_idle != nullptr) *receives_idle = dat_boolean(endpoint->held_receives() == 0);
  if (requests_idle != nullptr) *requests_idle = dat_boolean(!endpoint->has_requests());
  return DAT_SUCCESS;
}

// Receives are used in order, so the span of those held is their number.
DAT_RETURN ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT* held, DAT_COUNT* span) {
  const Locked<Endpoint> endpoint(handle);
  if (held != nullptr) *held = endpoint->held_receives();
  if (span != nullptr) *span = endpoint->held_receives();
  return DAT_SUCCESS;
}

DAT_RETURN ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard) {
  const Locked<Endpoint> endpoint(handle);
  check_argument(soft >= DAT_WATERMARK_INFINITE, 2, "the watermark is negative");
  check_argument(hard >= DAT_WATERMARK_INFINITE, 3, "the watermark is negative");
  endpoint->set_watermarks(soft, hard);
  return DAT_SUCCESS;
}

DAT_RETURN ep_free(DAT_EP_HANDLE handle) {
  retry_until([handle] {
    const Locked<Endpoint> endpoint(handle);
    endpoint->connection().require(cm::Cause::free);
    if (!endpoint->quiesce()) return false;
    endpoint.ia().destroy(*endpoint);
    return true;
  });
  return DAT_SUCCESS;
}

}  // namespace

void add_endpoint_calls(DAT_PROVIDER& table) {
  table.ep_create_func = entry<ep_create, "dat_ep_create">;
  table.ep_create_with_srq_func = entry<ep_create_with_srq, "dat_ep_create_with_srq">;
  table.ep_query_func = entry<ep_query, "dat_ep_query">;
  table.ep_modify_func = entry<ep_modify, "dat_ep_modify">;
  table.ep_get_status_func = entry<ep_get_status, "dat_ep_get_status">;
  table.ep_recv_query_func = entry<ep_recv_query, "dat_ep_recv_query">;
  table.ep_set_watermark_func = entry<ep_set_watermark, "dat_ep_set_watermark">;
  table.ep_free_func = entry<ep_free, "dat_ep_free">;
}

}  // namespace redat::dapl
