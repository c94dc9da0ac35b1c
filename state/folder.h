// The runtime folder, which the provider and the tools both use.
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ia/os/fd.h"

namespace redat::state {

inline constexpr std::string_view kDefaultFolderPrefix = "/dev/shm/redat-";

std::string default_folder(uid_t user);
std::optional<uid_t> user_of_default_folder(std::string_view path);
// REDAT_RUNTIME_DIR, else this user's default folder.
std::string runtime_folder();

// Opens the folder, if it exists. Throws std::runtime_error unless it is private to this user (or, with
// `any_owner`, to some user).
ia::Fd find_runtime_folder(const std::string& path, bool any_owner);
// The same for another folder, which messages call `what`.
ia::Fd find_guarded_folder(const std::string& what, const std::string& path, bool any_owner);
// The runtime folder for a writer: makes the folder if it is missing.
ia::Fd open_runtime_folder(const std::string& path);

// "<pid>-<8 random hex digits>": the same for all of a process's adapters, and new in a forked child.
std::string process_id();

// The address of a socket in the folder, however long the folder's path is.
sockaddr_un socket_address(int folder, std::string_view name);

// Takes the locks that card_is_live() looks for.
void mark_live(int file);

// Whether a card's adapter is still open.
bool card_is_live(int card) noexcept;

// Removes what closed adapters and dead processes left, but for the last failures. Returns the names of the
// cards and launchers' files that remain.
std::vector<std::string> sweep(int folder);

}  // namespace redat::state
