// Under a launcher, a test runs between the job's first rank, as the client, and its last.
#pragma once

#include <string>

#include "tools/common/unique_fd.h"
#include "tools/datperf/options.h"
#include "tools/pmi/client.h"

namespace redat::datperf {

// Whether a launcher has started this process as one of several. Throws if the ranks cannot find each other.
bool one_of_several_ranks();

struct RankLink {
  tools::UniqueFd socket;      // for a Control; empty on the ranks in between
  std::string received{};      // read from it already
  tools::UniqueFd listener{};  // further paths of Multipath TCP join here
  std::string server_host{};   // for the client
};

// Every rank must call it.
RankLink link_ranks(pmi::Client& launcher, const Options& options);

}  // namespace redat::datperf
