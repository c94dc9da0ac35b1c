// The commands that ask an InfiniBand subnet, and the doctor's use of it.
#pragma once

#include <string>
#include <vector>

#include "tools/datctl/doctor.h"
#include "tools/datctl/session.h"

namespace redat::datctl {

struct FabricQuestion {
  std::string port;
  std::string destination;  // path
  std::string pkey;         // path
};

// Each prints every server's answer, and succeeds only if every verdict is ok.
Exit fabric_ports(const Options& options, const FabricQuestion& question);
Exit fabric_path(const Options& options, const FabricQuestion& question);
Exit fabric_nodes(const Options& options, const FabricQuestion& question);

// Findings for this host's InfiniBand ports. A broken subnet counts as `if_broken`.
void check_fabric(const Options& options, Verdict if_broken, std::vector<Finding>& findings);

}  // namespace redat::datctl
