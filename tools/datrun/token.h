// The job's token: the secret that admits a host. Only the key that is derived from it is kept.
#pragma once

#include <chrono>
#include <string>

#include "conf/key_file.h"

namespace redat::datrun {

inline constexpr const char* kTokenVariable = "DATRUN_TOKEN";

// Whether the variable is set to anything.
bool token_in_environment();

std::string new_token();

// From the file, or from the variable if `path` is empty. Throws std::invalid_argument if the token is
// missing, short or open to others.
conf::SharedKey key_from_token(const std::string& path, std::chrono::seconds patience);

}  // namespace redat::datrun
