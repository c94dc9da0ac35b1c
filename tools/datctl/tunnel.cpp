#include "tools/datctl/tunnel.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "tools/admin/failure.h"
#include "tools/admin/history_folder.h"
#include "tools/common/process.h"
#include "tools/datctl/agent.h"
#include "tools/datctl/findings.h"
#include "tools/datrun/slurm.h"

namespace redat::datctl {
namespace {

// A login's PATH seldom has a datctl that the user built or unpacked, so this one's path comes first.
std::vector<std::string> agent_command(AgentMode mode) {
  return {"/bin/sh",
          "-c",
          R"(test -x "$0" && exec "$0" "$@"; exec datctl "$@")",
          std::filesystem::read_symlink("/proc/self/exe"),
          kAgentOption,
          agent_argument(mode)};
}

bool names_this_host(const std::string& name) {
  const std::string own = tools::host_name();
  return name == "localhost" || name == own || own.starts_with(name + '.');
}

// Gives the command a second to close its output.
void await_end(int output) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 1s;
  pollfd ready{output, POLLIN, 0};
  for (std::string rest; std::chrono::steady_clock::now() < deadline && read_some(output, rest); rest.clear())
    poll(&ready, 1, 100);
}

}  // namespace

Tunnel::Tunnel(std::vector<std::string> command, size_t hosts)
    : name_(command.front()), stop_(tools::make_pipe("cannot make a pipe")), versions_(hosts) {
  start(command);
  Relay relay(from_command_.get(), to_command_.get(), Relay::Record::Kind::input);
  for (size_t host = 0; host < hosts; ++host) {
    tools::FdPair pair = tools::make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, "cannot make a socket");
    relay.connect(host, std::move(pair.first));
    sockets_.push_back(std::move(pair.second));
  }
  carrier_ = std::thread(&Tunnel::carry, this, std::move(relay));
}

void Tunnel::start(std::vector<std::string>& command) {
  std::array<tools::UniqueFd, 3> streams;
  std::tie(streams[STDIN_FILENO], to_command_) = tools::make_pipe("cannot make a pipe");
  std::tie(from_command_, streams[STDOUT_FILENO]) = tools::make_pipe("cannot make a pipe");
  std::tie(errors_, streams[STDERR_FILENO]) = tools::make_pipe("cannot make a pipe");
  fcntl(errors_.get(), F_SETFL, O_NONBLOCK);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int number = 0;
  for (const tools::UniqueFd& stream : streams)
    posix_spawn_file_actions_adddup2(&actions, stream.get(), number++);
  const int error = posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + name_);
}

// The agents end with their input. srun gets a moment to see that, or Slurm would list the step as cancelled.
Tunnel::~Tunnel() {
  stop_.second.reset();
  carrier_.join();
  to_command_.reset();
  if (name_ == "srun") await_end(from_command_.get());
  kill(pid_, SIGTERM);
  await_end(from_command_.get());
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Tunnel::carry(Relay relay) {
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  const auto greeted = [this](const Relay::Record& hello) {
    const std::lock_guard lock(mutex_);
    versions_.at(hello.host) = hello.text;
    if (versions_.size() == 1) complaints_.clear();  // a login's chatter explains no later failure
    changed_.notify_all();
  };
  pollfd stop{stop_.first.get(), POLLIN, 0};
  bool complains = true;
  while (relay.turn({stop.fd, complains ? errors_.get() : -1}, greeted)) {
    if (poll(&stop, 1, 0) > 0) return;
    complains = complains && take_complaints();
  }
  // The sockets close only after this, so a call that fails finds the reason.
  std::array<pollfd, 2> last{{stop, {errors_.get(), POLLIN, 0}}};
  while (poll(last.data(), last.size(), 1000) > 0 && last[0].revents == 0 && take_complaints()) {
  }
  const std::lock_guard lock(mutex_);
  if (complaints_.empty() && !versions_.front()) complaints_ = relay.stray();
  ended_ = true;
  changed_.notify_all();
}

bool Tunnel::take_complaints() {
  std::string text;
  const bool open = read_some(errors_.get(), text);
  const std::lock_guard lock(mutex_);
  datrun::keep_tail(complaints_, text);
  return open;
}

void Tunnel::await(size_t host, std::chrono::duration<double> timeout) {
  std::unique_lock lock(mutex_);
  const bool in_time = changed_.wait_for(lock, timeout, [&] { return ended_ || versions_.at(host); });
  const std::optional<std::string>& version = versions_.at(host);
  if (version == datrun::kRecordVersion) return;
  if (version) throw admin::Failure(admin::Code::unavailable, "its datctl is of another release");
  const std::string words = last_words();
  if (in_time)
    throw admin::Failure(admin::Code::unavailable, words.empty() ? name_ + " ended without a word" : words);
  throw admin::Failure(
      admin::Code::deadline_exceeded,
      name_ + " did not start datctl there in time (see --timeout)" + (words.empty() ? "" : ": " + words));
}

std::string Tunnel::why_ended(const std::string& otherwise) {
  const std::lock_guard lock(mutex_);
  if (!ended_) return otherwise;
  const std::string words = last_words();
  return "the connection through " + name_ + " has ended" + (words.empty() ? "" : ": " + words);
}

std::string Tunnel::last_words() const {
  const std::string lines = complaints_.substr(0, complaints_.find_last_not_of("\r\n") + 1);
  return lines.substr(lines.rfind('\n') + 1);
}

std::vector<TunnelledHost> reach_by_ssh(const std::vector<std::string>& hosts, bool without_datd) {
  if (hosts.empty()) return {};
  const std::vector<std::string> agent =
      agent_command(without_datd ? AgentMode::without_datd : AgentMode::usual);
  // Launchers pass these on to the ranks, so they hold on the other hosts too.
  std::string there = "exec env";
  for (const char* const name : {"REDAT_RUNTIME_DIR", admin::kHistoryVariable}) {
    if (const char* const value = std::getenv(name))
      there += ' ' + shell_word(std::string(name) + '=' + value);
  }
  for (const std::string& word : agent) there += ' ' + shell_word(word);

  std::vector<TunnelledHost> reached;
  for (const std::string& host : hosts) {
    // Many hosts cannot share one terminal for their passwords, so ssh must not ask.
    const std::vector<std::string> ssh{"ssh", "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=15",
                                       host,  there};
    reached.push_back({host, std::make_shared<Tunnel>(names_this_host(host) ? agent : ssh, 1)});
  }
  return reached;
}

std::vector<TunnelledHost> reach_allocation() {
  if (datrun::slurm::one_of_many_tasks()) return {};
  std::vector<datrun::Host> nodes;
  try {
    nodes = datrun::slurm::allocation();
  } catch (const std::invalid_argument& error) {
    throw admin::Failure(admin::Code::invalid_argument, "SLURM_JOB_NODELIST: " + std::string(error.what()) +
                                                            "; --local asks this host alone");
  }
  if (nodes.empty() || (nodes.size() == 1 && names_this_host(nodes.front().name))) return {};

  std::vector<std::string> command = datrun::slurm::srun_on(nodes);
  // One host without datctl must not end the others' answers.
  std::ranges::replace(command, std::string("--kill-on-bad-exit=1"), std::string("--kill-on-bad-exit=0"));
  command.emplace_back("--job-name=datctl");
  for (std::string& word : agent_command(AgentMode::under_srun)) command.push_back(std::move(word));
  datrun::slurm::unset_srun_options();
  std::shared_ptr<Tunnel> srun;
  try {
    srun = std::make_shared<Tunnel>(std::move(command), nodes.size());
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory) throw;
    // A container has the allocation's variables, and seldom Slurm's programs.
    std::fprintf(stderr,
                 "datctl: warning: there is no srun, so only this host is asked; --ssh asks others\n");
    return {};
  }
  std::vector<TunnelledHost> reached;
  reached.reserve(nodes.size());
  for (const datrun::Host& node : nodes) reached.push_back({node.name, srun, reached.size()});
  return reached;
}

}  // namespace redat::datctl
