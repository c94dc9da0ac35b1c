#pragma once

#include <string>

#include "tools/common/unique_fd.h"

namespace redat::datrun {

// Derives a key from the token, and names it in REDAT_KEY_FILE for the tree and the ranks. The key is in
// memory alone, and lasts as long as the result. Does nothing if the variable names a key already.
tools::UniqueFd encrypt_job(const std::string& token);

}  // namespace redat::datrun
