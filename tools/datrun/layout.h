#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace redat::datrun {

struct Host {
  std::string name;
  size_t first_rank = 0;
  size_t ranks = 0;
};

// "host 2 (node3)"
std::string describe_host(size_t index, const std::string& name);

// Which ranks run where, and the shape of the tree. Every host works it out from its command line.
class Layout {
 public:
  static constexpr size_t kMaxRanks = size_t{1} << 24;

  // Hosts without a count share the rest of `ranks` evenly. Throws std::invalid_argument.
  Layout(std::vector<Host> hosts, std::optional<size_t> ranks, size_t fanout);

  // As above, but a name that is listed again adds its ranks to the first entry. With `may_leave_out`, fewer
  // ranks than the hosts have room for fill the first hosts.
  static Layout by_name(std::vector<Host> hosts, std::optional<size_t> ranks, size_t fanout,
                        bool may_leave_out);

  size_t fanout() const { return fanout_; }
  const std::vector<Host>& hosts() const { return hosts_; }
  size_t ranks() const { return hosts_.back().first_rank + hosts_.back().ranks; }

  // Host 0 is the root.
  std::optional<size_t> parent(size_t host) const;
  std::vector<size_t> children(size_t host) const;

  std::string describe(size_t host) const { return describe_host(host, hosts_.at(host).name); }
  // The value of PMI_process_mapping, from which MPI libraries learn which ranks share a host.
  std::string process_mapping() const;
  // The same for Intel MPI: "2 n1 0,1, 2 n2 2, ", with each name's length before it.
  std::string ranks_by_host() const;
  // The same on two hosts only if they mean the same job.
  std::string canonical() const;

 private:
  std::vector<Host> hosts_;
  size_t fanout_;
};

}  // namespace redat::datrun
