// What `datctl doctor` and `datctl selftest` report.
#pragma once

#include <google/protobuf/struct.pb.h>

#include <string>
#include <vector>

#include "tools/datctl/session.h"

namespace redat::datctl {

enum class Verdict {
  ok,
  unused,   // a dat.conf line that is not for this library, or for hardware that this host lacks
  skipped,  // a check that does not apply, or could not run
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

using Findings = std::vector<Finding>;

// A name, quoted if a shell would else read more into it. For the commands in a remedy.
std::string shell_word(const std::string& name);

std::string as_text(const Findings& findings);
// An object with the list "findings".
google::protobuf::Struct as_report(const Findings& findings);
Exit exit_code(const Findings& findings);

}  // namespace redat::datctl
