#pragma once

#include <csignal>
#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/datrun/event_loop.h"
#include "tools/datrun/host_part.h"
#include "tools/datrun/job_file.h"
#include "tools/datrun/keeper.h"
#include "tools/datrun/output.h"
#include "tools/datrun/pmi_port.h"
#include "tools/datrun/settings.h"
#include "tools/datrun/tree.h"

namespace redat::datrun {

// This host's part in the job. The job passes through stages: join, any number of barriers, finalize and
// exit. A host reports a stage to its parent once its ranks and its children have all reached it; the root
// then releases it, down the tree. A job on one host is a root without children.
class Job final : Tree::Observer {
 public:
  Job(const Settings& settings, Keeper& keeper, Output& output);

  Outcome run();

 private:
  using Stage = Message::Type;

  struct Rank {
    Rank(EventLoop& loop, tools::UniqueFd socket, PmiWorld& world, const EventLoop::Task& changed)
        : port(loop, std::move(socket), world, changed) {}

    PmiPort port;
    bool exited = false;
  };

  void on_message(size_t host, Message message) override;
  void on_tree_failure(const std::string& reason) override { fail(kLauncherFailed, reason); }
  void on_tree_progress() override { schedule_advance(); }
  void on_tree_notice(const std::string& text) override { output_.say(text); }
  void on_signal(int signal);
  void read_reports();
  void on_exit(size_t rank, int wait_status);

  void schedule_advance();
  void advance();
  void schedule_publish();
  void keep_published();
  std::optional<Stage> stage_of(const Rank& rank) const;
  void gather(Stage stage);
  void release(const Message& message);

  bool fail_if_aborted(size_t rank);
  void fail(int status, const std::string& reason, int signal = SIGTERM);
  void abort(const Message& message, std::optional<size_t> from);
  void end(int status);
  void stop_if_ended();
  void kill_ranks();
  // `rank` counts from the host's first.
  std::string describe_rank(size_t rank, size_t host) const;
  std::string describe_rank(size_t rank) const { return describe_rank(rank, settings_.self); }

  const Settings& settings_;
  const Layout& layout_;
  const std::optional<size_t> parent_;
  const std::vector<size_t> children_;
  Keeper& keeper_;
  Output& output_;
  EventLoop loop_;
  PmiWorld world_;
  std::deque<Rank> ranks_;
  std::optional<Tree> tree_;
  std::optional<JobFile> file_;  // once the job has started

  std::optional<Stage> reported_;    // sent to the parent, and not yet released
  std::map<size_t, Stage> arrived_;  // children that wait for a release
  Entries gathered_;                 // the children's puts
  Entries released_;                 // those from the parent, until the barrier's last frame
  bool started_ = false;
  bool finalized_ = false;
  bool advance_due_ = false;
  bool publish_due_ = false;

  std::optional<int> status_;  // set once the job is ending
  std::string reason_;
  bool processes_left_ = false;
  bool delivery_expired_ = false;
};

}  // namespace redat::datrun
