#include "ia/progress/yield.h"

#include <sched.h>

#include <utility>

#include "ia/progress/reactor.h"

namespace redat::ia {

bool Yield::offer_core() {
  const bool had_work = std::exchange(batch_, {kBatch, 0}).had_work != 0;
  ThreadRecord* const record = ThreadRecord::get();
  if (record == nullptr || !enabled.load(std::memory_order_relaxed)) return true;
  CoreSharing& sharing = record->core_sharing;
  switch (sharing.on_empty_polls(Clock::now(), had_work)) {
    case CoreSharing::Action::poll:
      break;
    case CoreSharing::Action::yield:
      sched_yield();
      sharing.on_yielded(Clock::now());
      break;
    case CoreSharing::Action::nap:
      return false;
  }
  return true;
}

void Yield::on_napped() { ThreadRecord::peek()->core_sharing.on_napped(Clock::now()); }

}  // namespace redat::ia
