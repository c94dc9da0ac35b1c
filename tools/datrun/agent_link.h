#pragma once

#include <sys/resource.h>

#include <functional>
#include <optional>
#include <string>

#include "tools/datrun/record.h"
#include "tools/datrun/remote_commands.h"
#include "tools/datrun/streams.h"

namespace redat::datrun {

// A running ssh or srun, through which the starter talks to the agents of some hosts.
class AgentLink {
 public:
  // `changed` runs when there may be new records, or the link has ended.
  AgentLink(EventLoop& loop, RemoteCommand command, const rlimit& descriptor_limit,
            const EventLoop::Task& changed);
  AgentLink(const AgentLink&) = delete;
  // Kills the command if it still runs.
  ~AgentLink();

  const std::vector<size_t>& hosts() const { return command_.hosts; }

  void send(std::string_view records) { orders_.write(records); }
  std::optional<Record> next_record() { return records_.next(); }
  void request_records() { reports_.request(); }
  // The agents then kill their ranks and exit.
  void hang_up() { orders_.close(); }
  // For a command that may not be reading its input.
  void terminate() const;

  // Notes whether the command has exited.
  void reap();
  // Whether it has, and all its records have been read.
  bool ended() const { return wait_status_ && !reports_.open(); }
  // How the command stands, and the last that it said besides records.
  std::string account();

 private:
  struct Process {
    pid_t pid;
    tools::UniqueFd in, out, err;
  };

  static Process spawn(std::vector<std::string> words, const rlimit& descriptor_limit);

  RemoteCommand command_;
  Process process_;
  StreamWriter orders_;
  StreamReader reports_;
  StreamReader complaints_;
  RecordReader records_;
  std::string last_complaints_;
  std::optional<int> wait_status_;
};

}  // namespace redat::datrun
