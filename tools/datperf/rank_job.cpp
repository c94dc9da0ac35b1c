#include "tools/datperf/rank_job.h"

#include <sys/stat.h>

#include <fstream>
#include <sstream>

#include "tools/common/escape.h"
#include "tools/common/number.h"

namespace redat::datperf {

using std::to_string;
using tools::to_number;

void run_as_rank(const std::string& test, const Options& options,
                 const std::function<void(pmi::Client&)>& part) {
  if (!pmi::Client::launched())
    throw std::runtime_error(test + " needs a launcher that sets PMI_FD; try 'datrun -n 8 datperf " + test +
                             "'");
  pmi::Client launcher;
  const Monitor monitor(launcher.rank() == 0 ? options.leader() : Monitor::Role::follower);
  try {
    if (launcher.size() < 2) throw std::runtime_error(test + " needs at least 2 ranks");
    part(launcher);
    launcher.finalize();
  } catch (const std::exception& error) {
    throw std::runtime_error("rank " + to_string(launcher.rank()) + ": " + tools::explain(error));
  }
}

std::string RankCard::own_network() {
  static const std::string network = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    struct stat space {};
    stat("/proc/self/ns/net", &space);
    return boot + '.' + to_string(space.st_ino);
  }();
  return network;
}

void RankCard::check_reach(const tools::Adapter& own) const {
  if (network == own_network() || !own.address().is_loopback()) return;
  throw std::runtime_error("its adapter is on loopback, where the ranks on " + tools::escape(host) +
                           " cannot reach it: " + own.way_off_loopback());
}

std::string RankCard::encode() const {
  return "1," + address.text() + ',' + to_string(qualifier) + ',' + to_string(nonce) + ',' + network + ',' +
         pmi::quote(host);
}

RankCard RankCard::decode(const std::string& text) {
  std::array<std::string, 6> fields;
  std::istringstream stream(text);
  for (std::string& field : fields) std::getline(stream, field, ',');
  const std::optional<tools::Address> address = tools::Address::parse(fields[1]);
  const std::optional<DAT_CONN_QUAL> qualifier = to_number<DAT_CONN_QUAL>(fields[2]);
  const std::optional<uint32_t> nonce = to_number<uint32_t>(fields[3]);
  if (!stream || fields[0] != "1" || !address || !qualifier || !nonce) {
    throw std::runtime_error("'" + tools::escape(text) + "' is not an address from this version of datperf");
  }
  return {*address, *qualifier, *nonce, fields[4], pmi::unquote(fields[5])};
}

}  // namespace redat::datperf
