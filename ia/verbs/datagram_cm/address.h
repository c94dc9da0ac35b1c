// The datagram manager's addresses, which name a process by its manager's queue pair.
//
// Inside redat one is an IPv6 Address: the host is the GID, the scope the queue pair, and the flow label the
// LID. So it prints as [GID%QUEUE-PAIR]:PORT. Programs see a Record in its place.
#pragma once

#include "ia/verbs/stock/message.h"

namespace redat::ia::verbs::stock {

Address address_of(const Record& manager, std::uint16_t port);
Record manager_at(const Address& address);
// For a reason in words.
std::string describe(const Record& manager);

Address for_program(const Record& manager);
// Reads no more of it than a port like ours needs, since programs pass on only parts. Throws if it names no
// process.
Record from_program(const sockaddr* given, bool has_lids, bool needs_gids);

}  // namespace redat::ia::verbs::stock
