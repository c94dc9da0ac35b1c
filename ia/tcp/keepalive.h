// Noticing a host that has vanished, without blaming a peer that is merely busy or stopped.
#pragma once

#include <chrono>

namespace redat::ia::tcp {

// Has the kernel probe the connection while it is idle. Accepted sockets inherit it from their listener.
void enable_keepalive(int socket, std::chrono::seconds limit);

// The kernel sends no keepalive probes while data is outstanding, and retransmits for a quarter of an hour.
// TCP_USER_TIMEOUT would cut that short, but also ends the connection to a stopped peer whose window is full.
// So a sender looks for itself, every check_interval().
enum class Delivery { done, under_way, unanswered };
Delivery delivery_on(int socket, std::chrono::seconds limit);

// Two unanswered checks in a row mean that the host is gone, and fit within the limit.
inline std::chrono::milliseconds check_interval(std::chrono::seconds limit) {
  return std::chrono::milliseconds(limit) / 8;
}

}  // namespace redat::ia::tcp
