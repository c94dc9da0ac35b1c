#pragma once

#include <string>
#include <vector>

#include "tools/datctl/session.h"

namespace redat::datctl {

enum class Verdict {
  ok,
  unused,   // a dat.conf line that is not for this library, or for hardware that this host lacks
  warning,  // works, but less well than it could
  failed,
};

// The result of one check. Its text is raw, and is escaped when it is printed.
struct Finding {
  Verdict verdict = Verdict::ok;
  std::string subject;
  std::string detail;
  std::string remedy;
};

// Checks the named adapters, or with no names every adapter, dat.conf and the host.
Exit doctor(const Options& options, const std::vector<std::string>& names);

}  // namespace redat::datctl
