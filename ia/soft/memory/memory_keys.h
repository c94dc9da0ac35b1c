// The remote keys of a software adapter, and the checks behind every access by a peer.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "ia/memory.h"
#include "ia/os/pages.h"
#include "ia/os/random.h"
#include "ia/progress/lock.h"
#include "ia/soft/offload.h"
#include "ia/work.h"

namespace redat::ia::soft {

// What one key allows.
struct Grant {
  std::uint32_t key = 0;
  std::uint32_t rights = 0;
  std::uint64_t origin = 0;  // what peers call its first byte
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  const Region* region = nullptr;
  std::uint64_t link = 0;  // the only link that may use it, or 0 for any in the zone
  bool invalidated = false;

  std::uint64_t local_address(std::uint64_t remote) const { return remote - origin + address; }
  bool is_window() const { return key != region->context; }
};

// A link that lets its peer copy to and from regions directly, and so must be told before one is freed.
class Exporter {
 public:
  // Calls off the peer's access to the region, and returns whether that is known to be over.
  virtual bool revoke_access(DAT_LMR_CONTEXT region) noexcept = 0;

  std::unordered_set<DAT_LMR_CONTEXT> exported_regions;  // kept by MemoryKeys

 protected:
  ~Exporter() = default;
};

class MemoryKeys {
 public:
  // The keys change only with every shard locked, unless a function says otherwise. So any one shard's lock
  // is enough to read them.
  MemoryKeys(const RegionTable& regions, Lock& main_lock, Offload* offload = nullptr)
      : regions_(regions), main_lock_(main_lock), offload_(offload) {}

  // Null without a device.
  Offload* offload() const { return offload_; }
  std::uint64_t new_link_id() { return ++last_link_; }

  std::unique_ptr<Registration> register_region(Region& region);
  std::unique_ptr<Window> create_window(bool for_link);
  std::uint32_t bind(Window& window, const Binding& binding, std::uint64_t link);

  // The grant that allows the access; or null, and then `why` says what is wrong.
  const Grant* check(std::uint32_t key, std::uint64_t address, std::uint64_t length, std::uint32_t right,
                     const Zone* zone, std::uint64_t link, const char*& why) const;
  // Only the link that a window was bound for may invalidate it.
  bool may_invalidate(std::uint32_t key, std::uint64_t link) const;
  // Needs only that link's shard locked: check() turns every other link away before it reads the flag that
  // this sets.
  void invalidate(std::uint32_t key) noexcept;

  // Records that the exporter may let its peer reach the region. False if the region is being freed. This and
  // remove_exporter() take the main lock themselves.
  bool add_exporter(DAT_LMR_CONTEXT region, Exporter& exporter);
  void remove_exporter(Exporter& exporter) noexcept;

  // Whether the operation's LMRs still exist.
  bool registered(const Segment& segment) const {
    return segment.key == kInlineKey || region_of(segment) != nullptr;
  }
  bool registered(const Work& work) const {
    for (const Segment& segment : work.segments()) {
      if (!registered(segment)) return false;
    }
    return true;
  }
  // Whether the operation's LMRs still exist, and its first `length` bytes can be written without a fault.
  // surely_writable() is the short path: it makes no system call, and may say no where writable() says yes,
  // as for any receive of several segments.
  bool surely_writable(const Work& receive) const {
    if (receive.writable_at == regions_.version()) [[likely]] {
      return true;
    }
    const Region* const region = receive.segment_count == 1 ? region_of(receive.segments()[0]) : nullptr;
    return region != nullptr && region->writable;
  }
  bool writable(const Work& work, std::uint32_t length) const;
  // Changes whenever a key is revoked, so the result of an earlier check() is valid while it stays the same.
  std::uint32_t revocations() const { return revocations_; }

 private:
  class RegionKey;
  class WindowKey;

  // A new region may have drawn a freed one's context, so the range is checked too.
  const Region* region_of(const Segment& segment) const {
    const Region* const region = regions_.find(segment.key);
    return region != nullptr && within(segment.address, segment.length, region->address, region->length)
               ? region
               : nullptr;
  }
  void revoke(std::uint32_t key) noexcept;
  RegionKey* registration_of(DAT_LMR_CONTEXT region) const;
  // The device's key for the range, or else a random one.
  Pin new_key(const Region& range);
  std::uint32_t random_key();

  const RegionTable& regions_;
  Lock& main_lock_;
  Offload* offload_;
  std::uint64_t last_link_ = 0;
  std::unordered_map<std::uint32_t, Grant> grants_;
  std::uint32_t revocations_ = 0;
  // Drawn many at once, since the system call would be a third of a registration's time.
  std::array<std::uint32_t, 64> random_keys_{};
  std::size_t random_keys_left_ = 0;
};

}  // namespace redat::ia::soft
