// Protection zones, local and remote memory regions, and the checking of segments against them.
#pragma once

#include "dapl/ia.h"

namespace redat::dapl {

class Pz final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_PZ;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE_PZ;

  explicit Pz(Ia& ia) : Object(ia, kType), zone_(ia.adapter().create_zone()) {}
  ia::Zone* zone() const { return zone_.get(); }

 private:
  std::unique_ptr<ia::Zone> zone_;
};

// Memory that peers can name by a remote key: an LMR, or the part of one that an RMR is bound to.
class Exposure : public Object {
 public:
  ~Exposure() override { expose({}, 0); }

  const ia::Binding& binding() const { return binding_; }
  DAT_RMR_CONTEXT remote_key() const { return key_; }

 protected:
  using Object::Object;
  // A key of 0 exposes nothing.
  void expose(const ia::Binding& binding, DAT_RMR_CONTEXT key);

 private:
  ia::Binding binding_;
  DAT_RMR_CONTEXT key_ = 0;
};

class Lmr final : public Exposure {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_LMR;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE_LMR;

  Lmr(Ia& ia, Pz& pz, const ia::Region& region, DAT_MEM_TYPE type, const DAT_REGION_DESCRIPTION& description);
  ~Lmr() override;

  const ia::Region& region() const { return region_; }
  void describe(DAT_LMR_PARAM& param);

 private:
  Use<Pz> pz_;
  ia::Region region_;
  DAT_MEM_TYPE memory_type_;
  DAT_REGION_DESCRIPTION description_;
  std::unique_ptr<ia::Registration> registration_;
};

class Rmr final : public Exposure {
 public:
  static constexpr DAT_HANDLE_TYPE kType = DAT_HANDLE_TYPE_RMR;
  static constexpr DAT_RETURN_SUBTYPE kInvalid = DAT_INVALID_HANDLE_RMR;

  Rmr(Ia& ia, Pz& pz, bool for_endpoint);

  ia::Zone* zone() const { return pz_->zone(); }
  ia::Window& window() const { return *window_; }
  void describe(DAT_RMR_PARAM& param) const;

  void on_bound(Lmr& lmr, const ia::Binding& binding, DAT_RMR_CONTEXT key);
  void on_unbound();

 private:
  Use<Pz> pz_;
  Use<Lmr> lmr_;
  bool for_endpoint_;
  std::unique_ptr<ia::Window> window_;
};

// The address by which the application names the first byte of a region.
inline std::uint64_t origin(const ia::Region& region) { return region.zero_based ? 0 : region.address; }

inline bool contains(const ia::Region& region, const DAT_LMR_TRIPLET& triplet) {
  return ia::within(triplet.virtual_address, triplet.segment_length, origin(region), region.length);
}

// Where a segment of the region lies in this process.
inline std::uint64_t address_in(const ia::Region& region, const DAT_LMR_TRIPLET& triplet) {
  return triplet.virtual_address - origin(region) + region.address;
}

// Each throws the reason why load_segments refused.
[[noreturn]] void refuse_segment(const ia::Region* region, const ia::Zone* zone,
                                 const DAT_LMR_TRIPLET& triplet, bool written);
[[noreturn]] void refuse_vector(DAT_COUNT count, std::uint32_t most);
[[noreturn]] void refuse_length();

// Checks the application's vector and copies it into `work`. `written`: the operation stores into it.
inline void load_segments(Ia& ia, const ia::Zone* zone, DAT_COUNT count, const DAT_LMR_TRIPLET* triplets,
                          std::uint32_t most, bool written, ia::Work& work) {
  if (static_cast<std::uint32_t>(count) > most || (count > 0 && triplets == nullptr)) [[unlikely]] {
    refuse_vector(count, most);
  }
  std::uint64_t length = 0;
  ia::Segment* segment = work.segment_data();
  for (const DAT_LMR_TRIPLET& triplet : std::span(triplets, static_cast<std::size_t>(count))) {
    if (triplet.segment_length == 0) continue;
    const ia::Region* const region = ia.regions().find(triplet.lmr_context);
    if (region == nullptr || region->zone != zone || !contains(*region, triplet) ||
        (written && (region->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) == 0)) [[unlikely]] {
      refuse_segment(region, zone, triplet, written);
    }
    *segment++ = {address_in(*region, triplet), triplet.segment_length, region->local_key};
    length += triplet.segment_length;
  }
  if (length > UINT32_MAX) refuse_length();
  work.segment_count = static_cast<std::uint16_t>(segment - work.segment_data());
  work.length = static_cast<std::uint32_t>(length);
}

}  // namespace redat::dapl
