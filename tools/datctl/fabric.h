// The commands that ask an InfiniBand subnet.
#pragma once

#include <string>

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

}  // namespace redat::datctl
