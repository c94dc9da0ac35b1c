#include "dapl/objects/memory.h"

#include "dapl/runtime/call.h"

namespace redat::dapl {

void Exposure::expose(const ia::Binding& binding, DAT_RMR_CONTEXT key) {
  auto& exposures = ia().exposures;
  if (const auto found = exposures.find(key_); found != exposures.end() && found->second == this)
    exposures.erase(found);
  binding_ = binding;
  key_ = key;
  if (key != 0) exposures[key] = this;
}

Lmr::Lmr(Ia& ia, Pz& pz, const ia::Region& region, DAT_MEM_TYPE type,
         const DAT_REGION_DESCRIPTION& description)
    : Exposure(ia, kType), pz_(&pz), region_(region), memory_type_(type), description_(description) {
  registration_ = ia.adapter().register_region(region_);
  region_.registration = registration_.get();
  region_.handle = handle();
  ia.regions().add(region_);
  try {
    expose({&region_, region_.address, region_.length, region_.rights, region_.zero_based},
           region_.remote_key);
  } catch (...) {
    ia.regions().remove(region_);
    throw;
  }
}

Lmr::~Lmr() {
  // The keys leave the tables first. Deregistering may unlock (see ia::ForeignCall), and a device may then
  // give the same key to another thread's region.
  ia().regions().remove(region_);
  expose({}, 0);
  registration_.reset();
}

void Lmr::describe(DAT_LMR_PARAM& param) {
  param.ia_handle = ia().public_handle();
  param.mem_type = memory_type_;
  param.region_desc = description_;
  if (region_.shared_id) {
    param.region_desc.for_shared_memory.shared_memory_id =
        reinterpret_cast<DAT_LMR_COOKIE>(region_.shared_id->data());
  }
  param.length = param.registered_size = region_.length;
  param.pz_handle = pz_.handle();
  param.mem_priv = static_cast<DAT_MEM_PRIV_FLAGS>(region_.rights);
  param.va_type = region_.zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA;
  param.lmr_context = region_.context;
  param.rmr_context = region_.remote_key;
  param.registered_address = region_.origin;
}

Rmr::Rmr(Ia& ia, Pz& pz, bool for_endpoint)
    : Exposure(ia, kType),
      pz_(&pz),
      for_endpoint_(for_endpoint),
      window_(ia.adapter().create_window(*pz.zone(), for_endpoint)) {}

void Rmr::describe(DAT_RMR_PARAM& param) const {
  param.ia_handle = ia().public_handle();
  param.pz_handle = pz_.handle();
  param.rmr_scope = for_endpoint_ ? DAT_RMR_SCOPE_EP : DAT_RMR_SCOPE_PZ;
  if (!lmr_) return;
  const ia::Region& region = lmr_->region();
  param.lmr_triplet = {binding().address - region.address + region.origin,
                       static_cast<DAT_SEG_LENGTH>(binding().length), region.context};
  param.mem_priv = static_cast<DAT_MEM_PRIV_FLAGS>(binding().rights);
  param.rmr_context = remote_key();
  param.va_type = binding().zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA;
}

void Rmr::on_bound(Lmr& lmr, const ia::Binding& binding, DAT_RMR_CONTEXT key) {
  lmr_.reset(&lmr);
  expose(binding, key);
}

void Rmr::on_unbound() {
  lmr_.reset();
  expose({}, 0);
}

void load_vector(const ia::RegionTable& regions, const ia::Zone* zone, bool writes, DAT_COUNT count,
                 const DAT_LMR_TRIPLET* triplets, std::uint32_t most, ia::Work& work) {
  check_argument(static_cast<std::uint32_t>(count) <= most, 2,
                 "the segment count is negative or above the maximum");
  check_argument(count == 0 || triplets != nullptr, 3, "the segment vector is null");
  const DAT_RETURN_SUBTYPE privilege = writes ? DAT_PRIVILEGES_WRITE : DAT_PRIVILEGES_READ;
  std::uint64_t length = 0;
  ia::Segment* segment = work.segment_data();
  for (const DAT_LMR_TRIPLET& triplet : std::span(triplets, static_cast<std::size_t>(count))) {
    if (triplet.segment_length == 0) continue;
    const ia::Region* const region = regions.find(triplet.lmr_context);
    if (region == nullptr) ia::fail(DAT_PRIVILEGES_VIOLATION, privilege, "a segment's context names no LMR");
    if (region->zone != zone) {
      ia::fail(DAT_PROTECTION_VIOLATION, writes ? DAT_PROTECTION_WRITE : DAT_PROTECTION_READ,
               "a segment's LMR is in another protection zone");
    }
    check_argument(contains(*region, triplet), 3, "a segment lies outside its LMR");
    if (writes && (region->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) == 0)
      ia::fail(DAT_PRIVILEGES_VIOLATION, privilege, "a segment's LMR does not allow local writes");
    *segment++ = {address_in(*region, triplet), triplet.segment_length, region->local_key};
    length += triplet.segment_length;
  }
  if (length > UINT32_MAX) refuse_length();
  work.segment_count = static_cast<std::uint16_t>(segment - work.segment_data());
  work.length = static_cast<std::uint32_t>(length);
  work.writable_at = 0;
}

void refuse_length() {
  ia::fail(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, "the transfer is longer than the adapter allows");
}

}  // namespace redat::dapl
