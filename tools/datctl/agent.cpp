#include "tools/datctl/agent.h"

#include <algorithm>
#include <csignal>
#include <optional>

#include "tools/common/process.h"
#include "tools/datctl/relay.h"
#include "tools/datctl/session.h"
#include "tools/datctl/text.h"
#include "tools/datrun/slurm.h"

namespace redat::datctl {
namespace {

constexpr std::array<std::string_view, 3> kAgentModes{"usual", "without-datd", "under-srun"};

size_t place_in_allocation() {
  const char* const node = std::getenv("SLURMD_NODENAME");
  const std::vector<datrun::Host> nodes = datrun::slurm::allocation();
  const auto own = std::ranges::find(nodes, std::string(node != nullptr ? node : ""), &datrun::Host::name);
  if (own == nodes.end()) throw std::runtime_error("SLURMD_NODENAME is not a node of the allocation");
  return static_cast<size_t>(own - nodes.begin());
}

}  // namespace

std::string agent_argument(AgentMode mode) { return std::string(kAgentModes.at(static_cast<size_t>(mode))); }

void run_agent(std::string_view argument) {
  if (std::ranges::find(kAgentModes, argument) == kAgentModes.end())
    throw admin::Failure(admin::Code::invalid_argument, "--agent is for datctl's own use; see --ssh");
  const size_t host = argument == agent_argument(AgentMode::under_srun) ? place_in_allocation() : 0;
  std::signal(SIGPIPE, SIG_IGN);
  tools::raise_descriptor_limit();

  // A user can read the history of the host's datd only through that datd.
  Options options;
  options.local = argument == agent_argument(AgentMode::without_datd);
  options.use_host_socket = true;
  const admin::Scope scope = admin::Scope::own();
  tools::UniqueFd connection = admin::connect_to_socket(local_datd(options, scope));
  std::optional<admin::Server> server;
  if (!connection) {
    tools::FdPair pair = tools::make_socket_pair(SOCK_STREAM | SOCK_NONBLOCK, "cannot make a socket");
    server.emplace(admin::ServerOptions{scope}).adopt(pair.second.get());
    connection = std::move(pair.first);
  }

  print("\n");  // a login script may have left its last line open
  Relay relay(STDIN_FILENO, STDOUT_FILENO, Relay::Record::Kind::out);
  relay.connect(host, std::move(connection));
  relay.send({Relay::Record::Kind::hello, host, std::string(datrun::kRecordVersion)});
  while (relay.turn({-1, -1}, [](const Relay::Record& /*hello*/) {})) {
  }
}

}  // namespace redat::datctl
