#include "tools/datrun/starter.h"

#include <algorithm>

#include "tools/common/number.h"
#include "tools/common/process.h"
#include "tools/datrun/briefing.h"
#include "tools/datrun/input_pump.h"
#include "tools/datrun/signals.h"

namespace redat::datrun {
namespace {

using Kind = Record::Kind;

// Beyond the grace: time for a host to deliver its last messages, and to reap ranks that are slow to die.
constexpr std::chrono::seconds kEndingTime{10};
constexpr std::chrono::seconds kTick{1};
// For agents whose input has ended to kill their ranks, and for ssh or srun to exit.
constexpr std::chrono::seconds kHangUpTime{3};

}  // namespace

Starter::Starter(const Settings& settings) : settings_(settings) {
  const std::string briefing = Briefing::encode(settings);
  rlimit descriptor_limit{};
  tools::check_errno(getrlimit(RLIMIT_NOFILE, &descriptor_limit), "getrlimit");
  tools::raise_descriptor_limit();
  signal(SIGCHLD, SIG_DFL);
  // The commands are forked before any thread or signal handler exists.
  for (RemoteCommand& command : remote_commands(settings)) {
    links_.emplace_back(loop_, std::move(command), descriptor_limit,
                        [this, index = links_.size()] { serve(links_[index]); });
  }
  signal(SIGPIPE, SIG_IGN);
  std::vector<int> signals = handled_signals();
  signals.push_back(SIGCHLD);
  loop_.on_signals(signals, [this](int signal) { on_signal(signal); });

  std::vector<RankEnds> sources(settings.layout.hosts().size());
  for (AgentLink& link : links_) {
    for (const size_t host : link.hosts()) {
      RankEnds pipes;
      std::tie(sources[host].out, pipes.out) = tools::make_pipe("pipe");
      std::tie(sources[host].err, pipes.err) = tools::make_pipe("pipe");
      remotes_.emplace_back(loop_, std::move(pipes), [this, &link] { serve(link); });
    }
  }
  output_.emplace(sources, 0, false, false);
  // One piece is under way at a time, so input that rank 0 does not read never holds up a signal.
  input_.emplace(loop_, pump_standard_input(), [this](std::string_view bytes) {
    links_.front().send(Record{Kind::input, 0, std::string(bytes)}.encode());
  });
  for (AgentLink& link : links_) link.send(briefing);
}

int Starter::run() {
  loop_.post([this] { on_signal(SIGCHLD); });
  loop_.after(settings_.tree.join_timeout, [this] { check_greetings(); });
  loop_.run();
  links_.clear();
  if (failure_) output_->say(failure_->reason);
  const bool complete = output_->finish();
  return failure_ ? failure_->status : complete ? 0 : kLauncherFailed;
}

void Starter::serve(AgentLink& link) {
  while (const std::optional<Record> record = link.next_record()) {
    if (std::ranges::binary_search(link.hosts(), record->host)) on_record(*record);
  }
  for (const size_t host : link.hosts()) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      const StreamWriter& pipe = fd == STDOUT_FILENO ? remotes_[host].out : remotes_[host].err;
      // The ranks then get SIGPIPE, as they would on one host.
      if (!pipe.open() && !std::exchange(reader_gone_.at(static_cast<size_t>(fd)), true))
        order(Kind::no_reader, fd);
    }
  }
  if (std::ranges::any_of(link.hosts(), [this](size_t host) { return remotes_[host].busy(); })) return;
  link.request_records();
  if (!link.ended()) return;
  if (const std::string silent = describe_missing(link, &Remote::greeted); !silent.empty()) {
    fail(kLauncherFailed, "cannot start " + silent + ": " + link.account());
  } else if (const std::string lost = describe_missing(link, &Remote::ended); !lost.empty()) {
    fail(kLauncherFailed, "lost " + lost + ": " + link.account());
  }
  if (std::ranges::all_of(links_, &AgentLink::ended) && std::ranges::none_of(remotes_, &Remote::busy))
    loop_.stop();
}

void Starter::on_record(const Record& record) {
  silence_ = {};
  Remote& remote = remotes_[record.host];
  if (record.kind == Kind::hello) remote.greeted = true;
  if (record.host == 0 && (record.kind == Kind::hello || record.kind == Kind::input_taken)) input_->request();
  if (record.kind == Kind::out) remote.out.write(record.text);
  if (record.kind == Kind::err) remote.err.write(record.text);
  if (record.kind == Kind::reason) remote.reason += record.text;
  if (record.kind == Kind::status)
    on_status(record.host, tools::to_number<int>(record.text).value_or(SIGKILL));
}

void Starter::on_status(size_t host, int wait_status) {
  Remote& remote = remotes_[host];
  remote.ended = true;
  if (!remote.reason.empty()) {
    fail(status_of_ending(wait_status), remote.reason);
  } else if (wait_status != 0) {
    fail(kLauncherFailed,
         "datrun on " + settings_.layout.describe(host) + ' ' + describe_ending(wait_status));
  }
  if (!std::exchange(ending_, true)) await_ending();
  // Whatever a login script has left running may keep ssh open.
  if (std::ranges::all_of(remotes_, &Remote::ended)) give_up();
}

void Starter::on_signal(int signal) {
  if (signal == SIGCHLD) {
    for (AgentLink& link : links_) {
      link.reap();
      serve(link);
    }
  } else if (signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGTSTP || signal == SIGCONT) {
    order(Kind::signal, signal);
    if (signal == SIGTSTP) raise(SIGSTOP);
  } else if (!failure_) {
    fail(kKilledBy + signal, "received " + signal_name(signal), signal);
  } else if (signal == SIGINT || signal == SIGQUIT) {
    give_up();
  }
}

void Starter::order(Kind kind, int number) {
  for (AgentLink& link : links_) link.send(Record{kind, 0, std::to_string(number)}.encode());
}

void Starter::check_greetings() {
  for (AgentLink& link : links_) {
    if (const std::string silent = describe_missing(link, &Remote::greeted); !silent.empty()) {
      return fail(kLauncherFailed, "cannot start " + silent + " within " +
                                       std::to_string(settings_.tree.join_timeout.count()) +
                                       " s: " + link.account());
    }
  }
}

// Only the first failure counts: the rest are its consequences.
void Starter::fail(int status, const std::string& reason, int signal) {
  if (failure_) return;
  failure_ = {status, reason};
  order(Kind::signal, signal);
  for (AgentLink& link : links_) {
    if (std::ranges::any_of(link.hosts(), [this](size_t host) { return remotes_[host].greeted; })) continue;
    link.hang_up();
    link.terminate();
  }
  if (!std::exchange(ending_, true)) await_ending();
}

// Hosts get more time for as long as their output flows, or waits for a slow reader.
void Starter::await_ending() {
  loop_.after(kTick, [this] {
    silence_ = std::ranges::any_of(remotes_, &Remote::busy) ? std::chrono::seconds() : silence_ + kTick;
    if (silence_ < settings_.grace + kEndingTime) return await_ending();
    for (AgentLink& link : links_) {
      if (const std::string lost = describe_missing(link, &Remote::ended); !lost.empty())
        fail(kLauncherFailed, "lost " + lost + ": " + link.account());
    }
    give_up();
  });
}

void Starter::give_up() {
  for (AgentLink& link : links_) link.hang_up();
  loop_.after(kHangUpTime,
              [this] { std::ranges::any_of(remotes_, &Remote::busy) ? give_up() : loop_.stop(); });
}

// The first few of the link's hosts that have not come so far. Empty if there are none.
std::string Starter::describe_missing(const AgentLink& link, bool Remote::*done) const {
  constexpr size_t kMostNamed = 4;
  std::string names;
  size_t count = 0;
  for (const size_t host : link.hosts()) {
    if (!(remotes_[host].*done) && ++count <= kMostNamed)
      names.append(count > 1 ? ", " : "").append(settings_.layout.describe(host));
  }
  return count > kMostNamed ? names + " and " + std::to_string(count - kMostNamed) + " more" : names;
}

}  // namespace redat::datrun
