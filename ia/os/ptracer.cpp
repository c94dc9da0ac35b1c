#include "ia/os/ptracer.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "ia/os/proc.h"
#include "ia/os/settings.h"

namespace redat::ia {

bool yama_needs_ptracer() { return read_file("/proc/sys/kernel/yama/ptrace_scope") == "1\n"; }

Ptracer::Ptracer() : anybody_(switch_setting(kFastPathsVariable).value_or(false)) {
  const std::optional<std::string> listed = text_setting(kLaunchersVariable);
  if ((!listed && !anybody_) || !yama_needs_ptracer()) return;
  // Only ancestors, since the variable may have come from another host or pid namespace.
  for (const pid_t ancestor : lineage(getpid())) {
    if (listed && (',' + *listed + ',').find(',' + std::to_string(ancestor) + ',') != std::string::npos)
      launchers_.push_back(ancestor);
  }
  calls_.emplace("REDAT_PTRACER");
}

void Ptracer::admit(pid_t peer) const {
  // The process has one ptracer for all its adapters, and an earlier peer must keep its access.
  static std::atomic<std::size_t> widest{0};
  if (!calls_ || peer == getpid()) return;
  const auto shared = std::ranges::find_first_of(launchers_, lineage(peer));
  if ((shared == launchers_.end() && !anybody_) || !calls_->allowed()) return;

  const auto needed = static_cast<std::size_t>(shared - launchers_.begin());
  std::size_t place = widest.load();
  while (place < needed && !widest.compare_exchange_weak(place, needed)) continue;
  do {
    place = widest.load();
    if (place < launchers_.size()) {
      prctl(PR_SET_PTRACER, static_cast<unsigned long>(launchers_[place]), 0, 0, 0);
    } else if (anybody_) {
      prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    }
  } while (widest.load() != place);  // another thread's wider name may have come before ours
}

}  // namespace redat::ia
