#pragma once

#include <string>

namespace redat::datctl {

// Writes a new key to a new file that only its owner can read. Throws if the file exists.
void keygen(const std::string& path);

}  // namespace redat::datctl
