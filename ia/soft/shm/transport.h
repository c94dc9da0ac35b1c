#pragma once

#include <sys/socket.h>

#include "ia/soft/shm/cross_memory.h"
#include "ia/soft/socket_transport.h"

namespace redat::ia::shm {

std::unique_ptr<soft::SocketTransport> make_transport(soft::Host& host);
// The settings outlive the link.
std::unique_ptr<soft::SocketLink> make_link(soft::Host& host, LinkOwner& owner, WorkOwner& work,
                                            const Settings& settings);

// Of the process at the other end of a Unix socket; the user is -1 if the kernel does not say.
ucred credentials_of(int socket);

}  // namespace redat::ia::shm
