// Entry points of shared receive queues.
#include "dapl/objects/srq.h"
#include "dapl/api/data_path.h"

namespace redat::dapl {
namespace {

DAT_RETURN srq_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR* wanted,
                      DAT_SRQ_HANDLE* result) {
  const Locked<Ia> ia(handle);
  Pz& pz = sibling<Pz>(*ia, pz_handle);
  const DAT_SRQ_ATTR& attributes = required(wanted, 3);
  DAT_SRQ_HANDLE& out = required(result, 4);
  const ia::Capabilities& limits = ia->capabilities();
  require_capability(limits.max_shared_queues > 0, "shared receive queues");
  check_argument(attributes.max_recv_dtos > 0 && attributes.max_recv_dtos <= limits.max_shared_depth, 3,
                 "max_recv_dtos must be from 1 to max_recv_per_srq");
  check_argument(attributes.max_recv_iov >= 0 && attributes.max_recv_iov <= limits.max_shared_segments, 3,
                 "max_recv_iov is negative or above the adapter's limit");
  check_argument(attributes.low_watermark >= 0 && attributes.low_watermark <= attributes.max_recv_dtos, 3,
                 "low_watermark must be from 0 to max_recv_dtos");
  ia->check_room(Srq::kType, limits.max_shared_queues, DAT_RESOURCE_SRQ);
  out = ia->create<Srq>(pz, attributes).handle();
  return DAT_SUCCESS;
}

DAT_RETURN srq_post_recv(Srq& srq, DAT_COUNT count, DAT_LMR_TRIPLET* triplets, DAT_DTO_COOKIE cookie) {
  srq.post(count, triplets, cookie);
  return DAT_SUCCESS;
}

DAT_RETURN srq_query(DAT_SRQ_HANDLE handle, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM* result) {
  const Locked<Srq> srq(handle);
  srq->describe(query_result(bits(mask), DAT_SRQ_FIELD_ALL, result));
  return DAT_SUCCESS;
}

DAT_RETURN srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT depth) {
  Locked<Srq>(handle)->resize(depth);
  return DAT_SUCCESS;
}

DAT_RETURN srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT watermark) {
  Locked<Srq>(handle)->set_low_watermark(watermark);
  return DAT_SUCCESS;
}

}  // namespace

void add_srq_calls(DAT_PROVIDER& table) {
  table.srq_create_func = entry<srq_create, "dat_srq_create">;
  table.srq_free_func = entry<free_unused<Srq, DAT_INVALID_STATE_SRQ_IN_USE>, "dat_srq_free">;
  table.srq_post_recv_func = data_path_entry<srq_post_recv, "dat_srq_post_recv">;
  table.srq_query_func = entry<srq_query, "dat_srq_query">;
  table.srq_resize_func = entry<srq_resize, "dat_srq_resize">;
  table.srq_set_lw_func = entry<srq_set_lw, "dat_srq_set_lw">;
}

}  // namespace redat::dapl
