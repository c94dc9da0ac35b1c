// The runtime folder, which the provider and the tools both use.
#pragma once

#include <sys/un.h>

#include <string>
#include <string_view>
#include <vector>

#include "ia/fd.h"

namespace redat::state {

// REDAT_RUNTIME_DIR, else /dev/shm/redat-<uid>.
std::string runtime_folder();

// Opens the folder, and makes it if it is missing. Throws std::runtime_error unless it is private to this
// user (or, with `any_owner`, to some user).
ia::Fd open_runtime_folder(const std::string& path, bool any_owner = false);

// "<pid>-<8 random hex digits>": the same for all of a process's adapters, and new in a forked child.
std::string process_id();

// The address of a socket in the folder, however long the folder's path is.
sockaddr_un socket_address(int folder, std::string_view name);

// Whether a card's adapter is still open.
bool card_is_live(int card) noexcept;

// Removes what closed adapters and dead processes left, but for recent failures. Returns the names of the
// cards that remain.
std::vector<std::string> sweep(int folder);

}  // namespace redat::state
