// Protection zones, local and remote memory regions, and the checking of segments against them.
#pragma once

#include "dapl/objects/ia.h"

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

inline bool contains(const ia::Region& region, const DAT_LMR_TRIPLET& triplet) {
  return ia::within(triplet.virtual_address, triplet.segment_length, region.origin, region.length);
}

// Where a segment of the region lies in this process.
inline std::uint64_t address_in(const ia::Region& region, const DAT_LMR_TRIPLET& triplet) {
  return triplet.virtual_address - region.origin + region.address;
}

[[noreturn]] void refuse_length();

// Checks the application's vector of at most `most` segments, and copies it into `work`. `writes`: the
// operation stores into it.
void load_vector(const ia::RegionTable& regions, const ia::Zone* zone, bool writes, DAT_COUNT count,
                 const DAT_LMR_TRIPLET* triplets, std::uint32_t most, ia::Work& work);

// The region that an endpoint's last post used, so that the next needs neither a search nor most checks.
class RecentRegion {
 public:
  // After load_vector has accepted the segment.
  void remember(const ia::RegionTable& regions, const DAT_LMR_TRIPLET& triplet, bool writes) {
    if (triplet.segment_length == 0) return;
    const ia::Region& region = *regions.find(triplet.lmr_context);
    if (writes && !region.writable) return;
    version_ = regions.version();
    origin_ = region.origin;
    end_ = region.origin + region.length;
    shift_ = region.address - region.origin;
    context_ = region.context;
    key_ = region.local_key;
  }

  // Whether the segment lies in the remembered region, and no LMR has been freed since. After a false, use
  // load_vector.
  [[gnu::always_inline]] bool holds(const ia::RegionTable& regions, const DAT_LMR_TRIPLET& triplet) const {
    if (triplet.lmr_context != context_ || version_ != regions.version()) return false;
    const std::uint64_t start = triplet.virtual_address, end = start + triplet.segment_length;
    // The end of an empty segment, or of one that wraps, is not above its start.
    return start >= origin_ && end > start && end <= end_;
  }

  // Does what load_vector would, for one segment that holds() has accepted.
  [[gnu::always_inline]] ia::Work& load(const DAT_LMR_TRIPLET& triplet, bool writes, ia::Work& work) const {
    const std::uint32_t length = triplet.segment_length;
    *work.segment_data() = {triplet.virtual_address + shift_, length, key_};
    work.segment_count = 1;
    work.length = length;
    if (writes) work.writable_at = version_;
    return work;
  }

 private:
  std::uint64_t version_ = 0;
  std::uint64_t origin_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t shift_ = 0;  // added to a segment's address to give the real one; 0 unless zero-based
  DAT_LMR_CONTEXT context_ = 0;
  std::uint32_t key_ = 0;
};

}  // namespace redat::dapl
