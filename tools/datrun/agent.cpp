#include "tools/datrun/agent.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <deque>

#include "tools/common/number.h"
#include "tools/common/process.h"
#include "tools/datrun/briefing.h"
#include "tools/datrun/descendants.h"
#include "tools/datrun/host_part.h"
#include "tools/datrun/signals.h"
#include "tools/datrun/streams.h"

namespace redat::datrun {
namespace {

using tools::check_errno;
using tools::UniqueFd;
using Kind = Record::Kind;

Briefing await_briefing(RecordReader& orders) {
  constexpr int kPatienceMs = 60'000;
  for (Briefing briefing;;) {
    while (std::optional<Record> record = orders.next()) {
      if (briefing.add(std::move(*record))) return briefing;
    }
    pollfd ready{STDIN_FILENO, POLLIN, 0};
    std::array<char, 16384> bytes;
    const ssize_t received =
        poll(&ready, 1, kPatienceMs) > 0 ? read(STDIN_FILENO, bytes.data(), bytes.size()) : 0;
    if (received <= 0)
      throw std::runtime_error("no job came on standard input, which ssh or its stand-in must pass on");
    orders.append({bytes.data(), static_cast<size_t>(received)});
  }
}

// The agent's ends of the pipes to the datrun that it has forked.
struct Child {
  pid_t pid;
  UniqueFd in, out, err, reason;
};

Child fork_host_part(const Briefing& briefing, size_t place, bool under_srun) {
  tools::FdPair in = tools::make_pipe("pipe"), out = tools::make_pipe("pipe"), err = tools::make_pipe("pipe"),
                reason = tools::make_pipe("pipe");
  const pid_t agent = getpid();
  const pid_t pid = check_errno(fork(), "fork");
  if (pid != 0)
    return {pid, std::move(in.second), std::move(out.first), std::move(err.first), std::move(reason.first)};

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != agent) _exit(kLauncherFailed);
  dup2(in.first.get(), STDIN_FILENO);
  dup2(out.second.get(), STDOUT_FILENO);
  dup2(err.second.get(), STDERR_FILENO);
  for (tools::FdPair* pipe : {&in, &out, &err}) *pipe = {};
  Outcome outcome{kLauncherFailed, {}};
  try {
    outcome = run_host_part(briefing.adopt(place, under_srun));
  } catch (const std::exception& error) {
    outcome.reason = briefing.describe(place) + ": " + tools::explain(error);
  }
  const bool told = write(reason.second.get(), outcome.reason.data(), outcome.reason.size()) >= 0;
  std::exit(told ? outcome.status : kLauncherFailed);
}

class Agent {
 public:
  Agent(size_t place, RecordReader& orders, Child child)
      : place_(place),
        pid_(child.pid),
        orders_(orders),
        from_starter_(loop_, UniqueFd(STDIN_FILENO), [this](std::string_view bytes) { on_orders(bytes); }),
        to_starter_(loop_, UniqueFd(STDOUT_FILENO), [this] { proceed(); }),
        input_(loop_, std::move(child.in), [this] { proceed(); }) {
    add_stream(Kind::out, std::move(child.out));
    add_stream(Kind::err, std::move(child.err));
    add_stream(Kind::reason, std::move(child.reason));
    std::vector<int> signals = handled_signals();
    signals.push_back(SIGCHLD);
    loop_.on_signals(signals, [this](int signal) { on_signal(signal); });
  }

  void run() {
    to_starter_.write("\n");  // a banner may lack its newline
    report(Kind::hello);
    loop_.post([this] {
      obey();
      on_signal(SIGCHLD);
    });
    loop_.run();
  }

 private:
  void add_stream(Kind kind, UniqueFd pipe) {
    streams_.emplace_back(loop_, std::move(pipe), [this, kind](std::string_view bytes) {
      std::string records;
      for (size_t at = 0; at < bytes.size(); at += kLongestReport)
        records += Record{kind, place_, std::string(bytes.substr(at, kLongestReport))}.encode();
      to_starter_.write(records);
      proceed();
    });
  }

  void report(Kind kind, std::string text = {}) {
    to_starter_.write(Record{kind, place_, std::move(text)}.encode());
  }

  void on_orders(std::string_view bytes) {
    if (bytes.empty()) return loop_.stop();
    orders_.append(bytes);
    obey();
  }

  void obey() {
    while (const std::optional<Record> order = orders_.next()) {
      const int number = tools::to_number<int>(order->text).value_or(0);
      if (order->kind == Kind::signal && !status_) kill(pid_, number);
      if (order->kind == Kind::no_reader) streams_[number == STDOUT_FILENO ? 0 : 1].close();
      if (order->kind != Kind::input || order->host != place_) continue;
      input_.write(order->text);
      input_unanswered_ = true;
      if (order->text.empty()) input_.close();
    }
    from_starter_.request();
    proceed();
  }

  // A scheduler signals the child too, so the agent passes on only what ends the job, which may come twice.
  void on_signal(int signal) {
    if (status_) return;
    if (signal == SIGTERM || signal == SIGINT || signal == SIGQUIT || signal == SIGHUP) kill(pid_, signal);
    if (int wait_status = 0; waitpid(pid_, &wait_status, WNOHANG) == pid_) {
      status_ = wait_status;
      kill_descendants();
    }
    proceed();
  }

  void proceed() {
    if (!to_starter_.open()) return loop_.stop();
    if (input_.open() && !input_.busy() && std::exchange(input_unanswered_, false)) report(Kind::input_taken);
    if (to_starter_.busy()) return;
    for (StreamReader& stream : streams_) stream.request();
    if (!status_ || std::ranges::any_of(streams_, &StreamReader::open)) return;
    if (!std::exchange(reported_, true)) report(Kind::status, std::to_string(*status_));
    if (!to_starter_.busy()) loop_.stop();
  }

  const size_t place_;
  const pid_t pid_;
  RecordReader& orders_;
  EventLoop loop_;
  StreamReader from_starter_;
  StreamWriter to_starter_;
  StreamWriter input_;
  std::deque<StreamReader> streams_;
  bool input_unanswered_ = false;
  std::optional<int> status_;  // the child's wait status
  bool reported_ = false;
};

}  // namespace

int run_agent(const std::string& name) {
  RecordReader orders;
  const Briefing briefing = await_briefing(orders);
  const char* const node = std::getenv("SLURMD_NODENAME");
  const size_t place = briefing.place_of(name.empty() && node != nullptr ? node : name);
  signal(SIGCHLD, SIG_DFL);
  signal(SIGPIPE, SIG_IGN);
  adopt_orphans();
  Agent(place, orders, fork_host_part(briefing, place, name.empty())).run();
  kill_descendants();
  return 0;
}

}  // namespace redat::datrun
