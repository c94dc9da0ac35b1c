// Which servers datctl asks, and how: from the command line, the environment and a config file.
#pragma once

#include "tools/datctl/config_file.h"
#include "tools/datctl/session.h"

namespace redat::datctl {

// Fills in the servers and TLS files. A flag wins over the environment, and that over the file. The
// configured servers, and after them a Slurm allocation, count only `for_all_hosts`. Throws admin::Failure.
void choose_cluster(const ClusterSettings& flags, bool for_all_hosts, Options& options);

}  // namespace redat::datctl
