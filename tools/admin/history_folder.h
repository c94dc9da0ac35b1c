// Where datd's history of failures is. docs/history.md describes it.
#pragma once

#include <string>
#include <string_view>

#include "ia/os/fd.h"

namespace redat::admin {

inline constexpr const char* kHistoryVariable = "REDAT_HISTORY_DIR";

// Each user has a folder, named by the uid. It holds failures.tsv, which grows, and the full failures-N.tsv.
inline constexpr std::string_view kHistoryStem = "failures";
inline constexpr std::string_view kHistorySuffix = ".tsv";
inline constexpr size_t kLargestHistoryMib = 256;  // of one user

// REDAT_HISTORY_DIR, else the host's folder or this user's. Empty if there is none.
std::string history_folder(bool of_whole_host);

// Opens it, if it exists. Throws std::runtime_error if another user could have written to it; with
// `any_owner`, if any but its owner could.
ia::Fd find_history_folder(const std::string& path, bool any_owner);

// The file in a user's folder that datd appends to.
std::string growing_history_file(const std::string& users_folder);

}  // namespace redat::admin
