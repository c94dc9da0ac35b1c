#pragma once

#include <sys/socket.h>

#include "ia/emulation/socket_transport.h"
#include "ia/shm/direct.h"

namespace redat::ia::shm {

std::unique_ptr<emulation::SocketTransport> make_transport(emulation::Host& host);
// The settings outlive the link.
std::unique_ptr<emulation::SocketLink> make_link(emulation::Host& host, LinkOwner& owner, WorkOwner& work,
                                                 const Settings& settings);

// Of the process at the other end of a Unix socket; the user is -1 if the kernel does not say.
ucred credentials_of(int socket);

}  // namespace redat::ia::shm
