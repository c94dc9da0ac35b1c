// Reaches the admin API of other hosts with no daemon there: ssh or srun starts `datctl --agent` on each.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tools/datctl/relay.h"

namespace redat::datctl {

// One ssh, or one srun, and the connections through it.
class Tunnel {
 public:
  // Throws std::system_error if the command cannot be started.
  Tunnel(std::vector<std::string> command, size_t hosts);
  ~Tunnel();

  // This side's end of a host's connection. It can be taken once.
  tools::UniqueFd take_socket(size_t host) { return std::move(sockets_.at(host)); }
  // Waits until the host's agent has started. Throws admin::Failure, with the command's last words.
  void await(size_t host, std::chrono::duration<double> timeout);
  // The command's last words if it has ended, or else `otherwise`.
  std::string why_ended(const std::string& otherwise);

 private:
  // The last line on its standard error. The caller holds the mutex.
  std::string last_words() const;
  void start(std::vector<std::string>& command);
  void carry(Relay relay);
  // False once the command's standard error has ended.
  bool take_complaints();

  std::string name_;
  pid_t pid_ = 0;
  tools::UniqueFd to_command_;
  tools::UniqueFd from_command_;
  tools::UniqueFd errors_;
  tools::FdPair stop_;
  std::vector<tools::UniqueFd> sockets_;
  std::mutex mutex_;  // guards the rest
  std::condition_variable changed_;
  std::vector<std::optional<std::string>> versions_;  // of the agents that have said hello
  std::string complaints_;
  bool ended_ = false;
  std::thread carrier_;
};

// One host behind a tunnel.
struct TunnelledHost {
  std::string name;
  std::shared_ptr<Tunnel> tunnel;
  size_t index = 0;
};

// One ssh for each. With `without_datd`, the agents read the published state themselves.
std::vector<TunnelledHost> reach_by_ssh(const std::vector<std::string>& hosts, bool without_datd);
// One srun for the hosts of the Slurm allocation. None outside an allocation, if this host is all of it, or
// in one of a step's many tasks, since each of those would ask every host.
std::vector<TunnelledHost> reach_allocation();

}  // namespace redat::datctl
