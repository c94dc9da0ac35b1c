// Which servers datctl asks, and how: from the command line, the environment and a config file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/datctl/session.h"

namespace redat::datctl {

// By the option's name without its dashes, such as "tls-ca".
using ClusterFlags = std::map<std::string, std::string>;

// Fills in the servers and TLS files. A flag wins over the environment, and that over the file. The
// configured servers count only `for_all_hosts`. Throws admin::Failure.
void choose_cluster(const ClusterFlags& flags, bool for_all_hosts, Options& options);

}  // namespace redat::datctl
