#include "ia/memory.h"

#include <utility>

namespace redat::ia {

void RegionTable::add(Region& region) {
  if (4 * (count_ + 1) > entries_.size()) {
    const std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(2 * entries_.size()));
    --shift_;
    for (const Entry& entry : old) {
      if (entry.region != nullptr) entries_[index_of(entry.context)] = entry;
    }
  }
  // An odd step visits every number, and this one keeps clear of a device's, which count up from 0.
  while (region.context == 0 || find(region.context) != nullptr) region.context = last_made_ -= 0x101;
  entries_[index_of(region.context)] = {&region, region.context};
  ++count_;
}

// Each later entry of the run is entered afresh, so that no search stops short at the gap.
void RegionTable::remove(const Region& region) noexcept {
  std::size_t index = index_of(region.context);
  entries_[index] = {};
  --count_;
  ++version_;
  for (index = after(index); entries_[index].region != nullptr; index = after(index)) {
    const Entry entry = std::exchange(entries_[index], {});
    entries_[index_of(entry.context)] = entry;
  }
}

}  // namespace redat::ia
