// Noticing a host that has vanished, without blaming a peer that is merely busy or stopped.
#pragma once

#include <chrono>

#include "ia/link.h"
#include "ia/soft/setup/stream.h"
#include "ia/soft/tcp/socket_info.h"

namespace redat::ia::tcp {

// Has the kernel probe the connection while it is idle. Accepted sockets inherit it from their listener. With
// `multipath` the kernel hardly ever gives a path up, since it would not take it up again.
void enable_keepalive(int socket, std::chrono::seconds limit, bool multipath = false);

// The kernel sends no keepalive probes while data is outstanding, and retransmits for a quarter of an hour.
// TCP_USER_TIMEOUT would cut that short, but also ends the connection to a stopped peer whose window is full.
// So a sender looks for itself, and so does a multipath connection even when it is idle.
class DeliveryCheck {
 public:
  enum class Verdict { idle, under_way, host_gone };

  // Between two runs. With a limit of 0, a host is never given up.
  static Clock::duration interval(std::chrono::seconds limit);

  Verdict run(const soft::Stream& stream, std::chrono::seconds limit, bool multipath, LinkOwner& owner);

 private:
  std::uint32_t packets_received_ = 0;  // a stopped peer's kernel still sends its keepalive probes
  Clock::time_point heard_at_;
  bool was_silent_ = false;
  int pathless_checks_ = 0;
};

}  // namespace redat::ia::tcp
