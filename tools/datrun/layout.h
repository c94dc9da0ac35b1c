#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace redat::datrun {

struct Host {
  std::string name;
  size_t first_rank = 0;
  size_t ranks = 0;
};

// NAME or NAME:RANKS; `ranks` is 0 where the text gives no count. Throws std::invalid_argument.
Host parse_host(std::string_view text);

// Which ranks run where, and the shape of the tree. Every host works it out from its command line.
class Layout {
 public:
  static constexpr size_t kMaxRanks = size_t{1} << 24;

  // Hosts without a count share the rest of `ranks` evenly. Throws std::invalid_argument.
  Layout(std::vector<Host> hosts, std::optional<size_t> ranks, size_t fanout);

  const std::vector<Host>& hosts() const { return hosts_; }
  size_t ranks() const { return hosts_.back().first_rank + hosts_.back().ranks; }

  // Host 0 is the root.
  std::optional<size_t> parent(size_t host) const;
  std::vector<size_t> children(size_t host) const;

  // "host 2 (node3)"
  std::string describe(size_t host) const;
  // The value of PMI_process_mapping, from which MPI libraries learn which ranks share a host.
  std::string process_mapping() const;
  // The same on two hosts only if they mean the same job.
  std::string canonical() const;

 private:
  std::vector<Host> hosts_;
  size_t fanout_;
};

}  // namespace redat::datrun
