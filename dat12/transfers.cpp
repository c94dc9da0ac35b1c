// The calls that post work.
#include "dat12/dispatch.h"
#include "dat12/segments.h"

namespace redat::dat12 {
namespace {

// These do without translated(): its closure would cost a post more than the conversion does.

template <auto Slot, DAT_RETURN_SUBTYPE Blame, class... Rest>
[[gnu::always_inline]] inline DAT_RETURN post(DAT_HANDLE queue, DAT_COUNT count,
                                              const v12::DAT_LMR_TRIPLET* segments, Rest... rest) {
  const DAT_PROVIDER* table = dat::table_of(queue);
  if (!needs_translation(table)) [[unlikely]]
    return untranslated<Slot, Blame>(queue, count, segments, rest...);
  Segments room;
  DAT_LMR_TRIPLET* list = nullptr;
  if (!convert(count, segments, room, list)) [[unlikely]]
    return refuse_length();
  return to_1_2((table->*Slot)(queue, count, list, rest...));
}

template <auto Slot>
[[gnu::always_inline]] inline DAT_RETURN post_rdma(DAT_EP_HANDLE ep, DAT_COUNT count,
                                                   const v12::DAT_LMR_TRIPLET* segments,
                                                   DAT_DTO_COOKIE cookie, const v12::DAT_RMR_TRIPLET* remote,
                                                   DAT_COMPLETION_FLAGS flags) {
  const DAT_PROVIDER* table = dat::table_of(ep);
  if (!needs_translation(table)) [[unlikely]]
    return untranslated<Slot, DAT_INVALID_HANDLE_EP>(ep, count, segments, cookie, remote, flags);
  if (remote == nullptr) [[unlikely]]
    return to_1_2((table->*Slot)(ep, 0, nullptr, cookie, nullptr, flags));
  DAT_RMR_TRIPLET target;
  Segments room;
  DAT_LMR_TRIPLET* list = nullptr;
  if (!convert(*remote, target) || !convert(count, segments, room, list)) [[unlikely]]
    return refuse_length();
  return to_1_2((table->*Slot)(ep, count, list, cookie, &target, flags));
}

}  // namespace

REDAT_CALL_1_2(ep_post_recv, DAT_EP_HANDLE ep, DAT_COUNT count, v12::DAT_LMR_TRIPLET* segments,
               DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return post<&DAT_PROVIDER::ep_post_recv_func, DAT_INVALID_HANDLE_EP>(ep, count, segments, cookie, flags);
}

REDAT_CALL_1_2(ep_post_send, DAT_EP_HANDLE ep, DAT_COUNT count, v12::DAT_LMR_TRIPLET* segments,
               DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  return post<&DAT_PROVIDER::ep_post_send_func, DAT_INVALID_HANDLE_EP>(ep, count, segments, cookie, flags);
}

REDAT_CALL_1_2(srq_post_recv, DAT_SRQ_HANDLE srq, DAT_COUNT count, v12::DAT_LMR_TRIPLET* segments,
               DAT_DTO_COOKIE cookie) {
  return post<&DAT_PROVIDER::srq_post_recv_func, DAT_INVALID_HANDLE_SRQ>(srq, count, segments, cookie);
}

REDAT_CALL_1_2(ep_post_rdma_write, DAT_EP_HANDLE ep, DAT_COUNT count, v12::DAT_LMR_TRIPLET* segments,
               DAT_DTO_COOKIE cookie, const v12::DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  return post_rdma<&DAT_PROVIDER::ep_post_rdma_write_func>(ep, count, segments, cookie, remote, flags);
}

REDAT_CALL_1_2(ep_post_rdma_read, DAT_EP_HANDLE ep, DAT_COUNT count, v12::DAT_LMR_TRIPLET* segments,
               DAT_DTO_COOKIE cookie, const v12::DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  return post_rdma<&DAT_PROVIDER::ep_post_rdma_read_func>(ep, count, segments, cookie, remote, flags);
}

}  // namespace redat::dat12
