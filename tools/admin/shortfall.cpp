#include "tools/admin/shortfall.h"

#include <cstring>

namespace redat::admin {
namespace {

using state::CopyObstacle;
using state::Obstacle;

enum class Whose : bool { own, peers };
enum class Blame : bool { choice, fault };

v1::Shortfall make_shortfall(std::string_view lacks, std::string_view reason, const char* remedy, Blame blame,
                             Whose whose = Whose::own) {
  v1::Shortfall shortfall;
  shortfall.set_lacks(std::string(lacks));
  shortfall.set_reason(std::string(reason));
  shortfall.set_remedy(remedy);
  shortfall.set_is_fault(blame == Blame::fault);
  shortfall.set_at_peer(whose == Whose::peers);
  return shortfall;
}

std::optional<v1::Shortfall> without_copies(CopyObstacle obstacle) {
  const auto because = [](const char* reason, const char* remedy) {
    return make_shortfall(kCrossMemoryAttach, reason, remedy, Blame::fault);
  };
  switch (obstacle) {
    case CopyObstacle::switched_off:
      return because("has REDAT_SHM_CMA or REDAT_FAST_PATHS off", "Unset that variable.");
    case CopyObstacle::seccomp_filter:
      return because("runs under a seccomp filter that might kill for it",
                     "Start it with datrun or `datctl run`; `datctl doctor` under that filter says more.");
    case CopyObstacle::pid_namespace:
      return because("cannot see its peer's PID namespace", "Let the job's containers share one.");
    case CopyObstacle::refused:
      return because("was refused it by the kernel",
                     "Start it with datrun or `datctl run`; `datctl doctor` on its host says more.");
    default:
      return std::nullopt;
  }
}

std::optional<v1::Shortfall> without_verbs(const state::Detour& detour) {
  const auto remedied = [&](const char* remedy, Blame blame) {
    return make_shortfall("verbs", state::words_for(detour.obstacle), remedy, blame,
                          detour.at_peer != 0 ? Whose::peers : Whose::own);
  };
  switch (detour.obstacle) {
    case Obstacle::switched_off:
      return remedied("Give it redat-auto, and unset REDAT_RDMA.", Blame::choice);
    case Obstacle::no_device:
    case Obstacle::port_down:
      return remedied("Run `datctl doctor` on its host.", Blame::choice);
    case Obstacle::locked_memory:
    case Obstacle::unregistered_memory:
      return remedied("Start it with `ulimit -l unlimited`.", Blame::fault);
    case Obstacle::shared_receives:
    case Obstacle::multipath:
      return remedied("Use redat-verbs-<netdev> if all peers have RDMA.", Blame::choice);
    case Obstacle::no_resources:
      return remedied("Run `datctl doctor` on its host.", Blame::fault);
    case Obstacle::unreachable:
      return remedied("Check the RDMA ports of both hosts, or name the right one in REDAT_RDMA.",
                      Blame::fault);
    default:
      return std::nullopt;
  }
}

bool stays_on_host(const state::EndpointRecord& endpoint) {
  return endpoint.local.family == endpoint.remote.family &&
         std::memcmp(endpoint.local.bytes, endpoint.remote.bytes, sizeof endpoint.local.bytes) == 0;
}

}  // namespace

std::optional<v1::Shortfall> shortfall_of(const state::Card& adapter, const state::EndpointRecord& endpoint) {
  if (endpoint.transport.view() == "shm") return without_copies(endpoint.detour.copy_obstacle);
  if (endpoint.transport.view() != "tcp") return std::nullopt;
  if (!stays_on_host(endpoint)) return without_verbs(endpoint.detour);
  if (adapter.transport.view() == "tcp") {
    return make_shortfall("shm", "has opened an adapter that has only TCP",
                          "Give it redat-auto or redat-soft.", Blame::choice);
  }
  return make_shortfall("shm", "is another user's, or is kept from shared memory",
                        "Run the job as one user. With REDAT_LOG=info, the library says what failed.",
                        Blame::fault, Whose::peers);
}

}  // namespace redat::admin
