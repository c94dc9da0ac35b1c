// The kernel's Multipath TCP.
#pragma once

#include <map>
#include <memory>

#include "ia/progress/engine.h"
#include "ia/soft/setup/stream.h"

namespace redat::ia::tcp {

constexpr int kMultipathProtocol = 262;  // IPPROTO_MPTCP

// Whether the kernel has it, has it switched on, and tells about a connection's paths.
bool kernel_has_multipath();
// False also for a connection that has fallen back to plain TCP.
bool is_multipath(const soft::Stream& stream);

// A further path reaches a connection through the port that accepted it, so that has to go on listening when
// its service point is freed. It then closes every new connection.
class JoinPorts {
 public:
  explicit JoinPorts(Engine& engine) : engine_(engine) {}

  // The port listens for as long as the stream is open.
  void keep_for(soft::Stream& stream, std::uint16_t port);
  // Takes the socket if any stream needs it.
  void adopt(Fd& socket, std::uint16_t port) noexcept;
  // Gives it back to a new service point. Empty if there is none.
  Fd reclaim(std::uint16_t port);

 private:
  struct Port;
  std::shared_ptr<Port> find(std::uint16_t port) const;

  Engine& engine_;
  std::map<std::uint16_t, std::weak_ptr<Port>> ports_;
};

}  // namespace redat::ia::tcp
