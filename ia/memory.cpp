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
  // Makes up a free context. An odd step visits every number, and counting down avoids a device's keys, which
  // count up from 0.
  while (region.context == 0 || find(region.context) != nullptr) region.context = last_made_ -= 0x101;
  entries_[index_of(region.context)] = {&region, region.context};
  ++count_;
}

// Reinserts the entries up to the next empty one, or a later search would stop at the new gap.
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
