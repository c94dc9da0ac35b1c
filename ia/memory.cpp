#include "ia/memory.h"

#include "ia/error.h"

namespace redat::ia {

void RegionTable::add(Region& region) {
  constexpr std::uint32_t kSpareEntries = 64;
  auto index = static_cast<std::uint32_t>(entries_.size());
  if (free_count_ > kSpareEntries || (free_count_ > 0 && index == kCapacity)) {
    index = first_free_;
    first_free_ = entries_[index].next_free;
    --free_count_;
  } else if (index < kCapacity) {
    entries_.push_back({nullptr, index, 0});
  } else {
    fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION, "the adapter has its maximum of LMRs");
  }
  Entry& entry = entries_[index];
  entry.context += kCapacity;
  if (entry.context < kCapacity) entry.context += kCapacity;  // 0 is never a context
  entry.region = &region;
  region.context = entry.context;
}

void RegionTable::remove(const Region& region) noexcept {
  const std::uint32_t index = region.context % kCapacity;
  entries_[index].region = nullptr;
  (free_count_++ == 0 ? first_free_ : entries_[last_free_].next_free) = index;
  last_free_ = index;
}

}  // namespace redat::ia
