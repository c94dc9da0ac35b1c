#include "ia/os/sandbox.h"

#include <sys/prctl.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <new>

#include "ia/os/log.h"
#include "ia/os/settings.h"

namespace redat::ia {
namespace {

bool same_as_at_first_open(int count) {
  static std::atomic<int> first{INT_MIN};
  int seen = INT_MIN;
  return first.compare_exchange_strong(seen, count) || seen == count;
}

bool names(const std::string& probed, int count, const std::string& setting) {
  return probed.starts_with(std::to_string(count) + ',') &&
         probed.find(',' + setting + ',') != std::string::npos;
}

}  // namespace

bool is_still_unfiltered() noexcept {
  const int mode = prctl(PR_GET_SECCOMP);
  return mode == 0 || (mode < 0 && errno == EINVAL);  // the latter from a kernel without seccomp
}

OptionalCalls::OptionalCalls(const char* setting, bool proven) : settled_(switch_setting(setting)) {
  const std::optional<bool> all = switch_setting(kFastPathsVariable);
  if (!settled_ && all == false) settled_ = false;
  switched_off_ = settled_ == false;
  if (settled_) return;
  harmless_ = thread_filters();
  const bool by_user = all && same_as_at_first_open(harmless_.count);
  if (harmless_.count == 0) return;

  if (proven) harmless_.needs_no_new_privs = false;  // nothing proves that prctl is harmless too
  const std::optional<std::string> probed = text_setting(kProbedVariable);
  const bool vouched = proven || (probed ? names(*probed, harmless_.count, setting) : by_user);
  if (vouched && harmless_.count > 0) counter_ = std::make_unique<FilterCounter>();
  if (vouched && (counter_ || harmless_.needs_no_new_privs)) return;
  // A filter added later could not be detected here, so a launcher's probe is not enough.
  settled_ = vouched && (proven || by_user);
  if (!*settled_)
    log(Level::info, "the process has a seccomp filter that might kill, so ", setting,
        " is off; see `datctl doctor`");
}

bool OptionalCalls::allowed() const noexcept {
  if (settled_) return *settled_;
  if (harmless_.count == 0) return is_still_unfiltered();
  if (harmless_.needs_no_new_privs && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0) return true;
  try {
    return counter_ && counter_->count() == harmless_.count;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace redat::ia
