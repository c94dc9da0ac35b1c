// What every user of a non-blocking stream socket needs. No call is a cancellation point.
#pragma once

#include <sys/epoll.h>

#include <optional>

#include "ia/link.h"
#include "ia/net/address.h"

namespace redat::ia {

constexpr std::uint32_t kInputEdges = EPOLLIN | EPOLLRDHUP | EPOLLET;

void switch_on(int socket, int level, int option);
// Empty if the kernel does not tell.
std::optional<Address> local_address_of(int socket);

// What an errno value of connect() means.
Ending connect_failure(int error, const Address& remote);
// Gives an ending if the connect has already failed. Otherwise sets `local`.
std::optional<Ending> start_connect(int socket, const Address& remote, Address& local);
// 0 once connected, EAGAIN until then, or why it could not be.
int connect_status(int socket);

}  // namespace redat::ia
