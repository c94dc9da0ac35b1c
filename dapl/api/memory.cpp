// Entry points of PZs, LMRs and RMRs.
#include <dat2/redat.h>

#include <cstring>

#include "dapl/objects/endpoint.h"
#include "dapl/objects/memory.h"
#include "dapl/runtime/call.h"
#include "dapl/runtime/retry.h"

namespace redat::dapl {
namespace {

DAT_RETURN pz_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE* result) {
  const Locked<Ia> ia(handle);
  DAT_PZ_HANDLE& out = required(result, 2);
  ia->check_room(Pz::kType, ia->capabilities().max_zones, DAT_RESOURCE_PROTECTION_DOMAIN);
  out = ia->create<Pz>().handle();
  return DAT_SUCCESS;
}

DAT_RETURN pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* result) {
  const Locked<Pz> pz(handle);
  query_result(bits(mask), DAT_PZ_FIELD_ALL, result).ia_handle = pz.ia().public_handle();
  return DAT_SUCCESS;
}

std::uint32_t checked_rights(const DAT_MEM_PRIV_FLAGS& flags, int position) {
  check_argument((bits(flags) & ~(DAT_MEM_PRIV_ALL_FLAG | ia::kRemoteAtomic)) == 0, position,
                 "unknown privileges");
  return bits(flags);
}

bool is_zero_based(Ia& ia, const DAT_VA_TYPE& type, int position) {
  check_argument(bits(type) <= DAT_VA_TYPE_ZB, position, "unknown address type");
  if (type == DAT_VA_TYPE_ZB) require_capability(ia.capabilities().zero_based, "zero-based addresses");
  return type == DAT_VA_TYPE_ZB;
}

ia::Region described_region(Ia& ia, DAT_MEM_TYPE type, const DAT_REGION_DESCRIPTION& description,
                            DAT_VLEN length) {
  ia::Region region;
  region.address = reinterpret_cast<std::uintptr_t>(description.for_va);
  region.length = length;
  if (type == DAT_MEM_TYPE_LMR) {
    const ia::Region& other = sibling<Lmr>(ia, description.for_lmr_handle).region();
    region.address = other.address;
    region.length = other.length;
  } else if (type == DAT_MEM_TYPE_SHARED_VIRTUAL) {
    const char* const id = required(description.for_shared_memory.shared_memory_id, 3);
    std::memcpy(region.shared_id.emplace().data(), id, DAT_LMR_COOKIE_SIZE);
  }
  if (region.length == 0) ia::fail(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, "an LMR cannot be empty");
  check_argument(region.address != 0, 3, "the address is null");
  check_argument(
      region.length <= ia.capabilities().max_region_size && region.length <= UINTPTR_MAX - region.address, 4,
      "the region is too long");
  return region;
}

template <typename T>
void store(T* out, const T& value) {
  if (out != nullptr) *out = value;
}

DAT_RETURN lmr_create(DAT_IA_HANDLE handle, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description,
                      DAT_VLEN length, DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS privileges,
                      DAT_VA_TYPE address_type, DAT_LMR_HANDLE* result, DAT_LMR_CONTEXT* local_context,
                      DAT_RMR_CONTEXT* remote_context, DAT_VLEN* registered_length,
                      DAT_VADDR* registered_address) {
  ia::Region region;
  std::shared_ptr<const ia::Pages> pages;
  {
    const Locked<Ia, Scope{false, true}> ia(handle);
    sibling<Pz>(*ia, pz_handle);
    check_argument(bits(type) <= DAT_MEM_TYPE_SHARED_VIRTUAL, 2, "unknown memory type");
    region = described_region(*ia, type, description, length);
    region.rights = checked_rights(privileges, 6);
    region.zero_based = is_zero_based(*ia, address_type, 7);
    region.origin = region.zero_based ? 0 : region.address;
    required(result, 8);
    pages = ia->adapter().pages();
  }
  if (pages) {
    const auto access = pages->access(region.address, region.length, (region.rights & ia::kWriteRights) != 0);
    check_argument(access != ia::Pages::Access::none, 3,
                   "part of the region is not mapped, or cannot be read");
    region.writable = access == ia::Pages::Access::write;
  }

  const LockedForRegistration<Ia> ia(handle);
  Pz& pz = sibling<Pz>(*ia, pz_handle);
  region.zone = pz.zone();
  ia->check_room(Lmr::kType, ia->capabilities().max_regions, DAT_RESOURCE_MEMORY_REGION);

  const Lmr& lmr = ia->create<Lmr>(pz, region, type, description);
  *result = lmr.handle();
  store(local_context, lmr.region().context);
  store(remote_context, lmr.region().remote_key);
  store<DAT_VLEN>(registered_length, region.length);
  store<DAT_VADDR>(registered_address, region.origin);
  return DAT_SUCCESS;
}

DAT_RETURN lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* result) {
  const LockedForRegistration<Lmr> lmr(handle);
  lmr->describe(query_result(bits(mask), DAT_LMR_FIELD_ALL, result));
  return DAT_SUCCESS;
}

DAT_RETURN lmr_free(DAT_LMR_HANDLE handle) {
  retry_until([handle] {
    const LockedForRegistration<Lmr> lmr(handle);
    if (lmr->users > 0)
      ia::fail(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE, "an RMR is still bound to it");
    if (!lmr->region().registration->quiesce()) return false;
    lmr.ia().destroy(*lmr);
    return true;
  });
  return DAT_SUCCESS;
}

// Only checks the segments. Memory is coherent, and taking the locks orders this thread after the one that
// placed the data.
DAT_RETURN lmr_sync(DAT_IA_HANDLE handle, const DAT_LMR_TRIPLET* triplets, DAT_VLEN count) {
  const LockedForRegistration<Ia> ia(handle);
  if (count > 0) required(triplets, 2);
  for (const DAT_LMR_TRIPLET& triplet : std::span(triplets, static_cast<std::size_t>(count))) {
    const ia::Region* const region = ia->regions().find(triplet.lmr_context);
    check_argument(region != nullptr && contains(*region, triplet), 2, "a segment lies in no LMR");
  }
  return DAT_SUCCESS;
}

template <bool ForEndpoint>
DAT_RETURN rmr_create(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE* result) {
  const Locked<Pz> pz(handle);
  DAT_RMR_HANDLE& out = required(result, 2);
  const ia::Capabilities& capabilities = pz.ia().capabilities();
  require_capability(capabilities.max_windows > 0 && (capabilities.link_windows || !ForEndpoint),
                     "such memory windows");
  pz.ia().check_room(Rmr::kType, capabilities.max_windows, DAT_RESOURCE_MEMORY_REGION);
  out = pz.ia().create<Rmr>(*pz, ForEndpoint).handle();
  return DAT_SUCCESS;
}

DAT_RETURN rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* result) {
  const Locked<Rmr> rmr(handle);
  rmr->describe(query_result(bits(mask), DAT_RMR_FIELD_ALL, result));
  return DAT_SUCCESS;
}

ia::Binding checked_binding(const Rmr& rmr, const ia::Region& region, const DAT_LMR_TRIPLET& triplet,
                            std::uint32_t rights) {
  if (region.zone != rmr.zone()) {
    ia::fail(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE,
             "the LMR and the RMR are in different protection zones");
  }
  check_argument(contains(region, triplet), 3, "the range lies outside the LMR");
  if ((rights & DAT_MEM_PRIV_REMOTE_READ_FLAG) != 0 && (region.rights & DAT_MEM_PRIV_LOCAL_READ_FLAG) == 0) {
    ia::fail(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_READ,
             "remote reads need an LMR that allows local reads");
  }
  if ((rights & (DAT_MEM_PRIV_REMOTE_WRITE_FLAG | ia::kRemoteAtomic)) != 0 &&
      (region.rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) == 0) {
    ia::fail(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE,
             "remote writes need an LMR that allows local writes");
  }
  return {&region, address_in(region, triplet), triplet.segment_length, rights};
}

DAT_RETURN rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle, const DAT_LMR_TRIPLET* triplet,
                    DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE address_type, DAT_EP_HANDLE endpoint_handle,
                    DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* context) {
  const Locked<Rmr> rmr(handle);
  Endpoint& endpoint = sibling<Endpoint>(rmr.ia(), endpoint_handle);
  Lmr* lmr = nullptr;
  ia::Binding binding;
  if (required(triplet, 3).segment_length != 0) {
    if (lmr_handle == REDAT_LMR_OF_CONTEXT) {
      const ia::Region* const region = rmr.ia().regions().find(triplet->lmr_context);
      check_argument(region != nullptr, 3, "the range's context names no LMR");
      lmr_handle = region->handle;
    }
    lmr = &sibling<Lmr>(rmr.ia(), lmr_handle);
    binding = checked_binding(*rmr, lmr->region(), *triplet, checked_rights(privileges, 4));
    binding.zero_based = is_zero_based(rmr.ia(), address_type, 5);
    required(context, 9);
  }
  store(context, endpoint.bind(*rmr, lmr, binding, cookie, bits(flags)));
  return DAT_SUCCESS;
}

}  // namespace

void add_memory_calls(DAT_PROVIDER& table) {
  table.pz_create_func = entry<pz_create, "dat_pz_create">;
  table.pz_query_func = entry<pz_query, "dat_pz_query">;
  table.pz_free_func = entry<free_unused<Pz, DAT_INVALID_STATE_PZ_IN_USE>, "dat_pz_free">;
  table.lmr_create_func = entry<lmr_create, "dat_lmr_create">;
  table.lmr_query_func = entry<lmr_query, "dat_lmr_query">;
  table.lmr_free_func = entry<lmr_free, "dat_lmr_free">;
  table.lmr_sync_rdma_read_func = entry<lmr_sync, "dat_lmr_sync_rdma_read">;
  table.lmr_sync_rdma_write_func = entry<lmr_sync, "dat_lmr_sync_rdma_write">;
  table.rmr_create_func = entry<rmr_create<false>, "dat_rmr_create">;
  table.rmr_create_for_ep_func = entry<rmr_create<true>, "dat_rmr_create_for_ep">;
  table.rmr_query_func = entry<rmr_query, "dat_rmr_query">;
  table.rmr_bind_func = entry<rmr_bind, "dat_rmr_bind">;
  table.rmr_free_func = entry<free_unused<Rmr, DAT_NO_SUBTYPE>, "dat_rmr_free">;
}

}  // namespace redat::dapl
