#include "tools/datrun/job.h"

#include <algorithm>
#include <iterator>
#include <random>
#include <utility>

#include "tools/common/process.h"
#include "tools/datrun/signals.h"

namespace redat::datrun {
namespace {

using State = PmiSession::State;
using std::to_string;

constexpr std::chrono::seconds kDeliveryTimeout{3};
constexpr std::chrono::milliseconds kPublishDelay{200};

// MPI libraries take it for the job's identity, so no two jobs should share it.
std::string new_store_name() {
  return "datrun_" + to_string(getpid()) + '_' + to_string(std::random_device()());
}

void append(Entries& to, Entries from) { std::move(from.begin(), from.end(), std::back_inserter(to)); }

}  // namespace

Job::Job(const Settings& settings, Keeper& keeper, Output& output)
    : settings_(settings),
      layout_(settings.layout),
      parent_(layout_.parent(settings.self)),
      children_(layout_.children(settings.self)),
      keeper_(keeper),
      output_(output) {
  loop_.on_signals(handled_signals(), [this](int signal) { on_signal(signal); });
  world_.size = layout_.ranks();
  world_.ranks_by_host = layout_.ranks_by_host();
  world_.hosts = layout_.hosts().size();
  // Without it, MPI libraries compare host names instead.
  const std::string mapping = layout_.process_mapping();
  if (mapping.size() <= Store::kMaxValue) world_.store.set({"PMI_process_mapping", mapping});
  for (RankEnds& ends : keeper.ranks()) {
    ranks_.emplace_back(loop_, std::move(ends.pmi), world_, [this, rank = ranks_.size()] {
      if (!fail_if_aborted(rank)) schedule_advance();
    });
  }
  if (layout_.hosts().size() > 1) {
    tree_.emplace(loop_, layout_, settings.self, settings.tree, static_cast<Tree::Observer&>(*this));
  }
}

Outcome Job::run() {
  read_reports();
  schedule_advance();
  loop_.run();
  return {status_.value_or(kLauncherFailed), reason_};
}

void Job::on_message(size_t host, Message message) {
  if (status_) return;
  if (message.type == Stage::abort) return abort(message, host);
  const bool down = host == parent_;
  const Stage stage = message.type == Stage::puts ? Stage::barrier : message.type;
  const bool in_turn = down ? reported_ == stage
                            : !arrived_.contains(host) && (stage == Stage::join) == !started_ &&
                                  (stage == Stage::exit) == finalized_;
  if (!in_turn) return fail(kLauncherFailed, layout_.describe(host) + " sent a message out of turn");
  append(down ? released_ : gathered_, std::move(message.entries));
  if (message.type == Stage::puts) return;
  if (down) return release({.type = stage, .text = message.text, .entries = std::exchange(released_, {})});
  arrived_[host] = stage;
  schedule_advance();
}

void Job::on_signal(int signal) {
  if (signal == SIGUSR1 || signal == SIGUSR2) {
    // Not through the tree: a scheduler signals every host, and each rank must get the signal once.
    keeper_.order(KeeperOrder::Kind::signal_ranks, signal);
  } else if (signal == SIGTSTP) {
    keeper_.order(KeeperOrder::Kind::signal_all, SIGSTOP);
    // A starter's SIGCONT may have come already, and nothing else would wake this process.
    if (settings_.role != Role::started) raise(SIGSTOP);
  } else if (signal == SIGCONT) {
    keeper_.order(KeeperOrder::Kind::signal_all, SIGCONT);
  } else if (!status_) {
    fail(kKilledBy + signal, layout_.describe(settings_.self) + " received " + signal_name(signal), signal);
  } else if ((signal == SIGINT || signal == SIGQUIT) && settings_.role != Role::started) {
    // Only from the keyboard: a scheduler sends SIGTERM to every host, and means the ranks to have their
    // time. So does a starter with the first interrupt, which the tree may have brought here already.
    kill_ranks();
  }
}

void Job::read_reports() {
  using Kind = KeeperReport::Kind;
  while (const std::optional<KeeperReport> report = keeper_.next_report()) {
    if (report->kind == Kind::started) {
      if (file_) file_->set_pid(report->rank, report->detail);
      schedule_publish();
    } else if (report->kind == Kind::exited) {
      on_exit(report->rank, report->detail);
    } else if (report->kind == Kind::not_started) {
      fail(tools::status_of_failed_execute(report->detail),
           "cannot run '" + settings_.command.front() + "' as " + describe_rank(report->rank) + ": " +
               std::generic_category().message(report->detail));
    } else {
      processes_left_ = false;
      schedule_advance();
      if (report->kind == Kind::gone) {
        return fail(kLauncherFailed, "datrun-keeper died on " + layout_.describe(settings_.self));
      }
    }
  }
  loop_.when(keeper_.fd(), EventLoop::Ready::to_read, [this] { read_reports(); });
}

void Job::on_exit(size_t rank, int wait_status) {
  PmiPort& port = ranks_.at(rank).port;
  ranks_[rank].exited = true;
  port.serve();  // its last words may not have been read yet
  if (fail_if_aborted(rank)) return;
  if (wait_status != 0)
    return fail(status_of_ending(wait_status), describe_rank(rank) + ' ' + describe_ending(wait_status));
  if (port.session().state() == State::active || port.session().state() == State::in_barrier) {
    return fail(kLauncherFailed, describe_rank(rank) + " exited without finalizing");
  }
  schedule_advance();
}

// One look at the ranks serves a whole burst of changes.
void Job::schedule_advance() {
  if (std::exchange(advance_due_, true)) return;
  loop_.post([this] {
    advance_due_ = false;
    advance();
    schedule_publish();
    stop_if_ended();
  });
}

// Barriers that pass quickly cost no writes.
void Job::schedule_publish() {
  if (!file_) return;
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    const State state = ranks_[rank].port.session().state();
    file_->set_stage(rank, ranks_[rank].exited          ? state::RankStage::exited
                           : state == State::in_barrier ? state::RankStage::barrier
                           : state == State::finalizing ? state::RankStage::finalize
                                                        : state::RankStage::running);
  }
  if (std::exchange(publish_due_, true)) return;
  loop_.after(kPublishDelay, [this] {
    publish_due_ = false;
    file_->publish();
  });
}

// A cleaner may remove the file of a job that hangs, which is when `datctl why` needs it.
void Job::keep_published() {
  loop_.after(state::kFileCheckInterval, [this] {
    schedule_publish();
    keep_published();
  });
}

void Job::advance() {
  if (status_ || reported_ || (tree_ && !tree_->complete())) return;
  size_t waiting = arrived_.size();
  std::map<Stage, std::string> first_at;
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    const std::optional<Stage> stage = stage_of(ranks_[rank]);
    if (!stage) continue;
    ++waiting;
    if (!first_at.contains(*stage)) first_at[*stage] = describe_rank(rank);
  }
  for (const auto& child : arrived_) first_at.try_emplace(child.second, describe_rank(0, child.first));
  if (first_at.contains(Stage::barrier) && first_at.contains(Stage::finalize)) {
    return fail(kLauncherFailed, first_at[Stage::finalize] + " has finished, but " +
                                     first_at[Stage::barrier] + " waits in a barrier");
  }
  if (waiting == ranks_.size() + children_.size()) gather(first_at.begin()->first);
}

// Where the rank waits for the others. One that has exited without using PMI counts as finalizing.
std::optional<Job::Stage> Job::stage_of(const Rank& rank) const {
  if (!started_) return Stage::join;
  if (finalized_) return rank.exited ? std::optional(Stage::exit) : std::nullopt;
  if (rank.exited || rank.port.session().state() == State::finalizing) return Stage::finalize;
  if (rank.port.session().state() == State::in_barrier) return Stage::barrier;
  return std::nullopt;
}

void Job::gather(Stage stage) {
  Message message{.type = stage};
  if (stage == Stage::barrier) {
    message.entries = world_.store.take_unshared();
    append(message.entries, std::exchange(gathered_, {}));
  }
  if (parent_) {
    reported_ = stage;
    return tree_->send(*parent_, message);
  }
  if (stage == Stage::join) message.text = new_store_name();
  release(message);
}

void Job::release(const Message& message) {
  reported_.reset();
  arrived_.clear();
  for (const size_t child : children_) tree_->send(child, message);
  for (const Entry& entry : message.entries) world_.store.set(entry);
  if (message.type == Stage::exit) return end(0);
  if (message.type == Stage::join) {
    world_.store_name = message.text;
    started_ = processes_left_ = true;
    file_.emplace(message.text, layout_.ranks(), layout_.hosts()[settings_.self].first_rank, ranks_.size());
    keep_published();
    keeper_.order(KeeperOrder::Kind::start, 0, message.text);
  }
  finalized_ = message.type == Stage::finalize;
  for (Rank& rank : ranks_) rank.port.release();
  schedule_advance();
}

bool Job::fail_if_aborted(size_t rank) {
  const std::optional<PmiSession::Abort>& request = ranks_[rank].port.session().aborted();
  if (!request) return false;
  // An exit status has 8 bits, and 256 must not pass for success.
  const int status = static_cast<uint8_t>(request->code);
  fail(status == 0 && request->code != 0 ? kLauncherFailed : status,
       describe_rank(rank) + " aborted with code " + to_string(request->code) +
           (request->message.empty() ? "" : ": " + request->message));
  return true;
}

// Only the first failure counts: the rest are its consequences.
void Job::fail(int status, const std::string& reason, int signal) {
  if (status_) return;
  abort({Stage::abort, static_cast<uint8_t>(status), static_cast<uint8_t>(signal), reason}, std::nullopt);
}

// Ends the job here, and passes the message to every neighbour but the one it came from.
void Job::abort(const Message& message, std::optional<size_t> from) {
  if (parent_ && parent_ != from) tree_->send(*parent_, message);
  for (const size_t child : children_) {
    if (child != from) tree_->send(child, message);
  }

  reason_ = message.text;
  if (settings_.role != Role::started) output_.say(reason_);  // else the starter does, once for all hosts
  keeper_.order(KeeperOrder::Kind::signal_all, message.signal);
  end(message.status);
}

void Job::end(int status) {
  status_ = status;
  loop_.after(settings_.grace, [this] { kill_ranks(); });
  loop_.after(kDeliveryTimeout, [this] {
    delivery_expired_ = true;
    stop_if_ended();
  });
  schedule_advance();
}

void Job::stop_if_ended() {
  if (status_ && !processes_left_ && (!tree_ || tree_->delivered() || delivery_expired_)) loop_.stop();
}

void Job::kill_ranks() {
  keeper_.order(KeeperOrder::Kind::signal_all, SIGKILL);
  processes_left_ = false;  // Keeper::finish() waits for them
  stop_if_ended();
}

std::string Job::describe_rank(size_t rank, size_t host) const {
  return "rank " + to_string(layout_.hosts()[host].first_rank + rank) + " on " + layout_.describe(host);
}

}  // namespace redat::datrun
