#include "tools/datperf/rank_pair.h"

#include <cstdlib>
#include <random>

#include "tools/common/number.h"
#include "tools/datperf/lobby.h"
#include "tools/datperf/rank_job.h"
#include "tools/datperf/sockets.h"

namespace redat::datperf {
namespace {

using tools::UniqueFd;

constexpr const char* kCardKey = "datperf-server";

size_t number_in(const char* variable) {
  const char* const value = std::getenv(variable);
  return tools::to_number<size_t>(value != nullptr ? value : "").value_or(0);
}

// The client's first line, which tells it from a stranger.
std::string password(const RankCard& server) { return std::to_string(server.nonce) + '\n'; }

// The usual port is the one that a firewall lets through, but jobs that share a host cannot all have it.
UniqueFd listen_for_client(const tools::Address& address, uint16_t port) {
  const std::string where = address.is_loopback() ? address.text() : "";
  try {
    return listen_on(where, port);
  } catch (const std::system_error&) {
    return listen_on(where, 0);
  }
}

RankLink await_client(pmi::Client& launcher, const Options& options) {
  const tools::Address address = tools::Adapter(options.adapter).address();
  UniqueFd listener = listen_for_client(address, options.port);
  const RankCard own{address, local_port(listener), std::random_device()()};
  launcher.put(kCardKey, own.encode());
  launcher.barrier();
  const std::chrono::seconds timeout(options.timeout_seconds);
  Lobby lobby(UniqueFd(tools::check_errno(dup(listener.get()), "dup")), timeout);
  for (tools::Stopwatch waited; waited.elapsed() < timeout;) {
    std::optional<Lobby::Client> client = lobby.poll();
    if (client && client->received.starts_with(password(own)))
      return {std::move(client->socket), client->received.substr(password(own).size()), std::move(listener)};
  }
  throw std::runtime_error("rank 0 did not connect within " + std::to_string(timeout.count()) + " s");
}

RankLink call_server(pmi::Client& launcher, const Options& options) {
  launcher.barrier();
  const RankCard server = RankCard::decode(launcher.get(kCardKey));
  const tools::Adapter adapter(options.adapter);
  server.check_reach(adapter);
  UniqueFd socket = connect_to(server.address.text(), static_cast<uint16_t>(server.qualifier),
                               std::chrono::seconds(options.timeout_seconds));
  const std::string line = password(server);
  tools::check_errno(send(socket.get(), line.data(), line.size(), MSG_NOSIGNAL),
                     "cannot greet the last rank");
  return {.socket = std::move(socket), .server_host = server.host};
}

}  // namespace

bool one_of_several_ranks() {
  if (pmi::Client::launched()) return number_in("PMI_SIZE") > 1;
  for (const char* const variable :
       {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (number_in(variable) < 2) continue;
    throw std::runtime_error(
        std::string("this launcher gives no PMI_FD, so each rank would measure only itself: "
                    "use datrun, Hydra or 'srun --mpi=pmi2', or unset ") +
        variable + " if that is what you want");
  }
  return false;
}

RankLink link_ranks(pmi::Client& launcher, const Options& options) {
  if (launcher.rank() == 0) return call_server(launcher, options);
  if (launcher.rank() == launcher.size() - 1) return await_client(launcher, options);
  launcher.barrier();
  return {};
}

}  // namespace redat::datperf
