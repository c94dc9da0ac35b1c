#include "ia/progress/yield.h"

#include <sched.h>

#include <atomic>
#include <utility>

#include "ia/os/proc.h"
#include "ia/os/sandbox.h"
#include "ia/os/settings.h"
#include "ia/os/survive.h"
#include "ia/progress/reactor.h"

namespace redat::ia {
namespace {

std::atomic<bool> enabled{true};
std::atomic<bool> filtered_at_open{false};

// The open has read /proc too. But a seccomp filter that came after it might kill for that.
int count_sharers() noexcept {
  int count = 0;
  if (filtered_at_open.load(std::memory_order_relaxed) || is_still_unfiltered())
    survive([&count] { count = runnable_threads_per_cpu(); });
  return count;
}

}  // namespace

void Yield::configure() {
  enabled = switch_setting("REDAT_YIELD").value_or(true);
  filtered_at_open = thread_filters().count != 0;
}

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
      sharing.on_yielded(Clock::now(), count_sharers);
      break;
    case CoreSharing::Action::nap:
      return false;
  }
  return true;
}

void Yield::on_napped() { ThreadRecord::peek()->core_sharing.on_napped(Clock::now()); }

}  // namespace redat::ia
