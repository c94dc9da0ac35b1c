// The calls of endpoints, shared receive queues and connection requests.
#include "dat12/copy.h"
#include "dat12/dispatch.h"

namespace redat::dat12 {
namespace {

template <class To, class From>
void copy_attributes(To& to, const From& from) {
  REDAT_COPY_FIELDS(to, from, service_type, service_type);
  to.max_message_size = static_cast<decltype(to.max_message_size)>(from.max_message_size);
  to.max_rdma_size = static_cast<decltype(to.max_rdma_size)>(from.max_rdma_size);
  REDAT_COPY_FIELDS(to, from, qos, ep_transport_specific_count);
  REDAT_COPY_FIELDS(to, from, ep_transport_specific, ep_provider_specific);
}

template <class To, class From>
void copy_parameters(To& to, const From& from) {
  REDAT_COPY_FIELDS(to, from, ia_handle, ep_state);
  REDAT_COPY_FIELDS(to, from, local_ia_address_ptr, srq_handle);
  copy_attributes(to.ep_attr, from.ep_attr);
}

// Refuses, among the fields that the mask names, what would change its meaning in 2.0.
DAT_RETURN check(const v12::DAT_EP_ATTR& attributes, DAT_EP_PARAM_MASK mask, DAT_RETURN_SUBTYPE argument) {
  const DAT_RETURN invalid = error(DAT_INVALID_PARAMETER, argument);
  if (((mask & DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE) != 0 && attributes.max_message_size > UINT32_MAX) ||
      ((mask & DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE) != 0 && attributes.max_rdma_size > UINT32_MAX)) {
    return refuse(invalid, "max_message_size or max_rdma_size does not fit in 32 bits");
  }
  DAT_UINT32 service = 0;
  std::memcpy(&service, &attributes.service_type, sizeof service);
  if ((mask & DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE) != 0 && service != DAT_SERVICE_TYPE_RC)
    return refuse(invalid, "unknown service type");
  return DAT_SUCCESS;
}

// Programs of 1.2 have depths compiled in that many devices lack, and use a fraction of them. Lowers such a
// depth to the adapter's limit, and returns whether there was one.
bool lower_depths(DAT_IA_HANDLE object, DAT_EP_ATTR& attributes) {
  constexpr DAT_COUNT kPlausible = 65536;
  DAT_IA_ATTR adapter{};
  if (dat::table_of(object)->ia_query_func(object, nullptr, DAT_IA_FIELD_ALL, &adapter, 0, nullptr) !=
      DAT_SUCCESS)
    return false;
  bool lowered = false;
  for (DAT_COUNT* depth : {&attributes.max_recv_dtos, &attributes.max_request_dtos}) {
    if (*depth <= adapter.max_dto_per_ep || *depth > kPlausible) continue;
    *depth = adapter.max_dto_per_ep;
    lowered = true;
  }
  return lowered;
}

// `handles` are the arguments between the IA and the attributes.
template <auto Slot, DAT_RETURN_SUBTYPE Argument, class... Handles>
DAT_RETURN create_endpoint(DAT_IA_HANDLE ia, const v12::DAT_EP_ATTR* attributes, DAT_EP_HANDLE* ep,
                           Handles... handles) {
  DAT_IA_HANDLE object = redat_registry.provider_ia(ia);
  const auto translate = [&](auto create) {
    if (attributes == nullptr) return create(object, handles..., nullptr, ep);
    if (const DAT_RETURN refusal = check(*attributes, DAT_EP_FIELD_ALL, Argument)) return refusal;
    DAT_EP_ATTR converted{};
    copy_attributes(converted, *attributes);
    const DAT_RETURN code = create(object, handles..., &converted, ep);
    if (code != error(DAT_INVALID_PARAMETER, Argument) || !lower_depths(object, converted)) return code;
    redat_registry.log_failure("trying again, with the queues as deep as the adapter allows");
    return create(object, handles..., &converted, ep);
  };
  return translated<Slot, DAT_INVALID_HANDLE_IA>(translate, object, handles..., attributes, ep);
}

// The nine bits from the local address to the SRQ lie one place lower in 1.2, and the one above them is
// unused.
DAT_EP_PARAM_MASK mask_to_2_0(DAT_EP_PARAM_MASK mask) {
  constexpr DAT_EP_PARAM_MASK kUnused = DAT_EP_FIELD_SRQ_HANDLE;
  constexpr DAT_EP_PARAM_MASK kMoved = kUnused - DAT_EP_FIELD_COMM;
  return (mask & ~(kMoved | kUnused)) | (mask & kMoved) << 1 |
         ((mask & kUnused) != 0 ? DAT_EP_FIELD_COMM : 0);
}

}  // namespace

REDAT_CALL_1_2(ep_create, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
               DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, const v12::DAT_EP_ATTR* attr,
               DAT_EP_HANDLE* ep) {
  return create_endpoint<&DAT_PROVIDER::ep_create_func, DAT_INVALID_ARG6>(ia, attr, ep, pz, recv_evd,
                                                                          request_evd, connect_evd);
}

REDAT_CALL_1_2(ep_create_with_srq, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
               DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
               const v12::DAT_EP_ATTR* attr, DAT_EP_HANDLE* ep) {
  return create_endpoint<&DAT_PROVIDER::ep_create_with_srq_func, DAT_INVALID_ARG7>(
      ia, attr, ep, pz, recv_evd, request_evd, connect_evd, srq);
}

// Any mask is taken, as by the stock 1.2 library: programs pass bits that have no meaning.
REDAT_CALL_1_2(ep_query, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, v12::DAT_EP_PARAM* param) {
  const auto convert = [](const DAT_EP_PARAM& from) {
    v12::DAT_EP_PARAM to{};
    copy_parameters(to, from);
    return to;
  };
  return translated_query<&DAT_PROVIDER::ep_query_func, DAT_INVALID_HANDLE_EP, DAT_EP_PARAM>(
      ep, mask, DAT_EP_FIELD_ALL, param, convert);
}

REDAT_CALL_1_2(ep_modify, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const v12::DAT_EP_PARAM* param) {
  const auto translate = [&](auto modify) {
    if (param == nullptr) return modify(ep, mask_to_2_0(mask), nullptr);
    if (const DAT_RETURN refusal = check(param->ep_attr, mask, DAT_INVALID_ARG3)) return refusal;
    DAT_EP_PARAM converted{};
    copy_parameters(converted, *param);
    return modify(ep, mask_to_2_0(mask), &converted);
  };
  return translated<&DAT_PROVIDER::ep_modify_func, DAT_INVALID_HANDLE_EP>(translate, ep, mask, param);
}

REDAT_CALL_1_2(srq_query, DAT_SRQ_HANDLE srq, DAT_UINT32 mask, v12::DAT_SRQ_PARAM* param) {
  const auto convert = [](const DAT_SRQ_PARAM& from) {
    v12::DAT_SRQ_PARAM to{};
    to.ia_handle = from.ia_handle;
    to.srq_state = from.srq_state == DAT_SRQ_STATE_OPERATIONAL ? v12::DAT_SRQ_STATE_OPERATIONAL
                                                               : v12::DAT_SRQ_STATE_ERROR;
    REDAT_COPY_FIELDS(to, from, pz_handle, outstanding_dto_count);
    return to;
  };
  return translated_query<&DAT_PROVIDER::srq_query_func, DAT_INVALID_HANDLE_SRQ, DAT_SRQ_PARAM>(
      srq, mask, mask, param, convert);
}

REDAT_CALL_1_2(cr_reject, DAT_CR_HANDLE cr) {
  return translated<&DAT_PROVIDER::cr_reject_func, DAT_INVALID_HANDLE_CR>(
      [&](auto reject) { return reject(cr, 0, nullptr); }, cr);
}

}  // namespace redat::dat12
