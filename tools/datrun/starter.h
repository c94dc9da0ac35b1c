#pragma once

#include <array>
#include <csignal>
#include <deque>
#include <optional>
#include <string>

#include "tools/datrun/agent_link.h"
#include "tools/datrun/host_part.h"
#include "tools/datrun/output.h"

namespace redat::datrun {

// The datrun that the user typed, when it starts the hosts itself. It has no ranks and no place in the tree,
// so it may run on a login node that the hosts cannot call. It gives the job its input and signals, and takes
// the output and the first failure.
class Starter {
 public:
  explicit Starter(const Settings& settings);

  // Returns datrun's exit status.
  int run();

 private:
  // A host's output goes through pipes to Output, as a rank's would.
  struct Remote {
    Remote(EventLoop& loop, RankEnds pipes, const EventLoop::Task& drained)
        : out(loop, std::move(pipes.out), drained), err(loop, std::move(pipes.err), drained) {}
    bool busy() const { return out.busy() || err.busy(); }

    StreamWriter out;
    StreamWriter err;
    bool greeted = false;
    bool ended = false;
    std::string reason;
  };

  void serve(AgentLink& link);
  void on_record(const Record& record);
  void on_status(size_t host, int wait_status);
  void on_signal(int signal);
  void order(Record::Kind kind, int number);
  void check_greetings();
  void fail(int status, const std::string& reason, int signal = SIGTERM);
  void await_ending();
  void give_up();
  std::string describe_missing(const AgentLink& link, bool Remote::*done) const;

  const Settings& settings_;
  EventLoop loop_;
  std::deque<AgentLink> links_;
  std::optional<Output> output_;
  std::deque<Remote> remotes_;
  std::optional<StreamReader> input_;
  std::optional<Outcome> failure_;
  std::array<bool, 3> reader_gone_{};  // by descriptor
  bool ending_ = false;
  std::chrono::seconds silence_{};  // of all hosts, while the job is ending
};

}  // namespace redat::datrun
