#include "ia/sandbox.h"

#include <sys/prctl.h>

#include <cerrno>

#include "ia/kernel.h"
#include "ia/log.h"
#include "ia/proc.h"
#include "ia/settings.h"

namespace redat::ia {

// /proc is asked first, since a filter that is already there may forbid prctl too.
OptionalCalls::OptionalCalls(const char* setting, bool proven) : settled_(switch_setting(setting)) {
  if (settled_ || read_file(thread_proc_path("status")).value_or("").find("Seccomp:\t2") == std::string::npos)
    return;
  settled_ = proven;
  if (!proven) log(Level::info, "the process has a seccomp filter, so ", setting, " is off unless it is set");
}

bool OptionalCalls::allowed() const {
  if (settled_) return *settled_;
  const int mode = prctl(PR_GET_SECCOMP);
  return mode == 0 || (mode < 0 && errno == EINVAL);  // the latter from a kernel without seccomp
}

}  // namespace redat::ia
