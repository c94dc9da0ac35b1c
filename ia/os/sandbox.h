#pragma once

#include <memory>
#include <optional>

#include "ia/os/seccomp.h"

namespace redat::ia {

// The user's word for every kind of optional call. `on` vouches for the filters that the first open finds.
inline constexpr const char* kFastPathsVariable = "REDAT_FAST_PATHS";
// A launcher's finding, which outranks that `on`: "COUNT,SETTING,SETTING,...,". Under that many filters, the
// calls of those settings did not kill its probe. tools/common/filter_probe.cpp has a probe for each setting.
inline constexpr const char* kProbedVariable = "REDAT_PROBED";

// For a thread that had no seccomp filter at the open. It asks without opening a file.
bool is_still_unfiltered() noexcept;

// System calls that only add speed. A seccomp filter may answer one by killing the process, so they are made
// only under no filter, or under those that somebody has vouched for and no other.
class OptionalCalls {
 public:
  // `setting` names the variable that forces them on or off. Calls that opening an adapter makes anyway are
  // `proven` harmless under a filter that is there already.
  explicit OptionalCalls(const char* setting, bool proven = false);

  // Whether the calling thread may make them now. A filter can be installed at any time, so ask each time.
  bool allowed() const noexcept;
  // Whether a variable forbids them, and not a filter.
  bool switched_off() const { return switched_off_; }
  // Whether allowed() has to count the filters in /proc, which takes as long as a copy of 100 KiB.
  bool slow_to_ask() const { return counter_ && !harmless_.needs_no_new_privs; }

 private:
  std::optional<bool> settled_;
  bool switched_off_ = false;
  Filters harmless_;
  std::unique_ptr<FilterCounter> counter_;  // if those can be counted
};

}  // namespace redat::ia
