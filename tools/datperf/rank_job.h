// What the tests that run under a PMI-1 launcher share.
#pragma once

#include <functional>
#include <string>

#include "tools/common/dat_objects.h"
#include "tools/common/process.h"
#include "tools/datperf/options.h"
#include "tools/pmi/client.h"

namespace redat::datperf {

// Joins the job, runs this rank's part and finalizes. A failure names the rank.
void run_as_rank(const std::string& test, const Options& options,
                 const std::function<void(pmi::Client&)>& part);

// What a rank publishes: "1,ADDRESS,QUALIFIER,NONCE,NETWORK,HOST", where 1 is the version.
struct RankCard {
  tools::Address address;
  DAT_CONN_QUAL qualifier = 0;
  uint32_t nonce = 0;                   // a request repeats it, which tells this job's requests from strays
  std::string network = own_network();  // the same for the ranks that share a loopback interface
  std::string host = tools::host_name();

  static std::string own_network();
  // The same for the ranks that share a kernel, and so its CPUs.
  std::string machine() const { return network.substr(0, network.find('.')); }
  // Throws if this card's rank is on another host than `own`, and that is on loopback.
  void check_reach(const tools::Adapter& own) const;
  std::string encode() const;
  static RankCard decode(const std::string& text);
};

}  // namespace redat::datperf
