// The calls of LMRs and RMRs.
#include <algorithm>

#include "dat12/dispatch.h"
#include "dat12/segments.h"

namespace redat::dat12 {
namespace {

template <auto Slot>
DAT_RETURN synchronise(DAT_IA_HANDLE ia, const v12::DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  DAT_IA_HANDLE object = redat_registry.provider_ia(ia);
  const auto translate = [&](auto call) {
    if (segments == nullptr || count == 0) return call(object, nullptr, count);
    DAT_RETURN code = DAT_SUCCESS;
    for (DAT_VLEN done = 0; code == DAT_SUCCESS && done < count; done += kMostSegments) {
      const DAT_VLEN part = std::min<DAT_VLEN>(count - done, kMostSegments);
      Segments room;
      DAT_LMR_TRIPLET* list = nullptr;
      code = convert(static_cast<DAT_COUNT>(part), segments + done, room, list) ? call(object, list, part)
                                                                                : refuse_length();
    }
    return code;
  };
  return translated<Slot, DAT_INVALID_HANDLE_IA>(translate, object, segments, count);
}

}  // namespace

REDAT_CALL_1_2(lmr_create, DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
               DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges, DAT_LMR_HANDLE* lmr,
               DAT_LMR_CONTEXT* lmr_context, DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_length,
               DAT_VADDR* registered_address) {
  DAT_IA_HANDLE object = redat_registry.provider_ia(ia);
  const auto translate = [&](auto create) {
    const DAT_RETURN code = create(object, type, region, length, pz, privileges, DAT_VA_TYPE_VA, lmr,
                                   lmr_context, rmr_context, registered_length, registered_address);
    return without_argument(code, 7);
  };
  return translated<&DAT_PROVIDER::lmr_create_func, DAT_INVALID_HANDLE_IA>(
      translate, object, type, region, length, pz, privileges, lmr, lmr_context, rmr_context,
      registered_length, registered_address);
}

REDAT_CALL_1_2(lmr_query, DAT_LMR_HANDLE lmr, DAT_UINT32 mask, v12::DAT_LMR_PARAM* param) {
  const auto convert = [](const DAT_LMR_PARAM& from) {
    return v12::DAT_LMR_PARAM{
        from.ia_handle, from.mem_type,    from.region_desc, from.length,          from.pz_handle,
        from.mem_priv,  from.lmr_context, from.rmr_context, from.registered_size, from.registered_address};
  };
  return translated_query<&DAT_PROVIDER::lmr_query_func, DAT_INVALID_HANDLE_LMR, DAT_LMR_PARAM>(
      lmr, mask, make_room(mask, DAT_LMR_FIELD_VA_TYPE, 1), param, convert);
}

REDAT_CALL_1_2(lmr_sync_rdma_read, DAT_IA_HANDLE ia, const v12::DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return synchronise<&DAT_PROVIDER::lmr_sync_rdma_read_func>(ia, segments, count);
}

REDAT_CALL_1_2(lmr_sync_rdma_write, DAT_IA_HANDLE ia, const v12::DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return synchronise<&DAT_PROVIDER::lmr_sync_rdma_write_func>(ia, segments, count);
}

REDAT_CALL_1_2(rmr_bind, DAT_RMR_HANDLE rmr, const v12::DAT_LMR_TRIPLET* range, DAT_MEM_PRIV_FLAGS privileges,
               DAT_EP_HANDLE ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
               DAT_RMR_CONTEXT* context) {
  const auto translate = [&](auto bind) {
    DAT_LMR_TRIPLET converted;
    if (range != nullptr && !convert(*range, converted)) return refuse_length();
    const DAT_RETURN code = bind(rmr, REDAT_LMR_OF_CONTEXT, range != nullptr ? &converted : nullptr,
                                 privileges, DAT_VA_TYPE_VA, ep, cookie, flags, context);
    return code == DAT_SUCCESS ? code : without_argument(without_argument(code, 5), 2);
  };
  return translated<&DAT_PROVIDER::rmr_bind_func, DAT_INVALID_HANDLE_RMR>(translate, rmr, range, privileges,
                                                                          ep, cookie, flags, context);
}

REDAT_CALL_1_2(rmr_query, DAT_RMR_HANDLE rmr, DAT_UINT32 mask, v12::DAT_RMR_PARAM* param) {
  const auto convert = [](const DAT_RMR_PARAM& from) {
    const DAT_LMR_TRIPLET& range = from.lmr_triplet;
    return v12::DAT_RMR_PARAM{from.ia_handle,
                              from.pz_handle,
                              {range.lmr_context, 0, range.virtual_address, range.segment_length},
                              from.mem_priv,
                              from.rmr_context};
  };
  return translated_query<&DAT_PROVIDER::rmr_query_func, DAT_INVALID_HANDLE_RMR, DAT_RMR_PARAM>(
      rmr, mask, make_room(mask, DAT_RMR_FIELD_RMR_SCOPE, 2), param, convert);
}

}  // namespace redat::dat12
