#pragma once

#include <string>
#include <string_view>

namespace redat::state {

// A card has this suffix until it is whole and locked.
inline constexpr std::string_view kDraftSuffix = ".new";

// "<pid>-<8 random hex digits>": the same for all of a process's adapters, and new in a forked child.
std::string process_id();

}  // namespace redat::state
