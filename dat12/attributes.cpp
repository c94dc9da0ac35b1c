// dat_ia_query.
#include <algorithm>
#include <string_view>

#include "dat12/copy.h"
#include "dat12/dispatch.h"
#include "dat12/segments.h"

namespace redat::dat12 {
namespace {

// 2.0 added three bits to the one mask and five to the other.
constexpr DAT_IA_ATTR_MASK kAdapterFields = DAT_IA_FIELD_ALL >> 3;
constexpr DAT_PROVIDER_ATTR_MASK kProviderFields = DAT_PROVIDER_FIELD_ALL >> 5;

void fill_in(const DAT_IA_ATTR& from, v12::DAT_IA_ATTR& to) {
  to = {};
  REDAT_COPY_FIELDS(to, from, adapter_name, max_lmrs);
  to.max_lmr_block_size = from.max_lmr_block_size;
  REDAT_COPY_FIELDS(to, from, max_lmr_virtual_address, max_pzs);
  to.max_message_size = from.max_message_size;
  to.max_rdma_size = from.max_rdma_size;
  to.max_rmrs = from.max_rmrs;
  REDAT_COPY_FIELDS(to, from, max_rmr_target_address, max_rdma_read_per_ep_out_guaranteed);
  to.num_transport_attr = from.num_transport_attr;
  REDAT_COPY_FIELDS(to, from, transport_attr, vendor_attr);
  for (DAT_COUNT* most : {&to.max_iov_segments_per_dto, &to.max_iov_segments_per_rdma_read,
                          &to.max_iov_segments_per_rdma_write}) {
    *most = std::min(*most, kMostSegments);
  }
}

void fill_in(const DAT_PROVIDER_ATTR& from, v12::DAT_PROVIDER_ATTR& to) {
  REDAT_COPY_FIELDS(to, from, provider_name, rdma_write_for_rdma_read_req);
  to.completion_flags_supported = static_cast<DAT_COMPLETION_FLAGS>(
      from.completion_flags_supported & ~DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG);
  // The named attributes end with those that announce extensions, of which 1.2 has none.
  DAT_NAMED_ATTR* named = to.provider_specific_attr = from.provider_specific_attr;
  const auto* end = std::find_if(
      named, named + from.num_provider_specific_attr,
      [](const DAT_NAMED_ATTR& one) { return std::string_view(one.name) == "DAT_EXTENSION_INTERFACE"; });
  to.num_provider_specific_attr = static_cast<DAT_COUNT>(end - named);
}

}  // namespace

REDAT_CALL_1_2(ia_query, DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
               v12::DAT_IA_ATTR* ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
               v12::DAT_PROVIDER_ATTR* provider_attr) {
  DAT_IA_HANDLE object = redat_registry.provider_ia(ia);
  const auto translate = [&](auto query) {
    if (ia_mask > kAdapterFields || provider_mask > kProviderFields) {
      return refuse(
          error(DAT_INVALID_PARAMETER, ia_mask > kAdapterFields ? DAT_INVALID_ARG3 : DAT_INVALID_ARG5),
          "the mask has unknown bits");
    }
    DAT_IA_ATTR adapter{};
    DAT_PROVIDER_ATTR provider{};
    const DAT_RETURN code = query(
        object, async_evd, ia_mask != 0 ? DAT_IA_FIELD_ALL : 0, ia_attr != nullptr ? &adapter : nullptr,
        provider_mask != 0 ? DAT_PROVIDER_FIELD_ALL : 0, provider_attr != nullptr ? &provider : nullptr);
    if (code == DAT_SUCCESS && ia_mask != 0) fill_in(adapter, *ia_attr);
    if (code == DAT_SUCCESS && provider_mask != 0) fill_in(provider, *provider_attr);
    return code;
  };
  return translated<&DAT_PROVIDER::ia_query_func, DAT_INVALID_HANDLE_IA>(
      translate, object, async_evd, ia_mask, ia_attr, provider_mask, provider_attr);
}

}  // namespace redat::dat12
