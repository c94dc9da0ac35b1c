// Why a connection of redat-auto is not on a faster transport, and why one on shm lacks its fast path. The
// provider publishes it, and the tools word it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace redat::state {

// What keeps one side from using verbs. These numbers also go on the wire.
enum class Obstacle : uint8_t {
  none,
  switched_off,
  no_device,
  port_down,
  locked_memory,
  unregistered_memory,
  shared_receives,
  multipath,
  no_resources,
  unreachable,
};

// What keeps one side of an shm connection from using cross-memory attach.
enum class CopyObstacle : uint8_t { none, switched_off, seccomp_filter, pid_namespace, refused };

struct Detour {
  Obstacle obstacle;
  uint8_t at_peer;     // the obstacle is the other side's
  uint8_t missed_shm;  // the peer is at this side's own address
  CopyObstacle copy_obstacle;
};

// What follows the name of the side that has the obstacle. Empty for none, and for an unknown one.
inline std::string_view words_for(Obstacle obstacle) {
  constexpr std::array<std::string_view, 10> kObstacles{
      "",
      "has verbs switched off, by REDAT_RDMA or by the choice of its adapter",
      "has no RDMA device that redat-auto can use; REDAT_LOG=info says more",
      "has no active RDMA port",
      "may lock too little memory (ulimit -l)",
      "has memory that its device could not register (ulimit -l)",
      "takes its receives from an SRQ",
      "asks for multipath",
      "could not make a queue pair",
      "could not reach the other's RDMA port"};
  const auto index = static_cast<size_t>(obstacle);
  return index < kObstacles.size() ? kObstacles[index] : "";
}

// Empty if there is nothing to explain.
inline std::string explain(const Detour& detour) {
  std::string text =
      detour.missed_shm != 0 ? "not shm: the peer is another user, or is kept from shared memory" : "";
  const std::string_view words = words_for(detour.obstacle);
  if (words.empty()) return text;
  text += text.empty() ? "not verbs: " : "; not verbs: ";
  return text.append(detour.at_peer != 0 ? "the peer " : "this side ").append(words);
}

}  // namespace redat::state
