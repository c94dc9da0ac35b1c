#pragma once

#include <array>
#include <stdexcept>
#include <string>

#include "tools/common/unique_fd.h"

namespace redat::tools {

// The whole of a file or pipe that a user named. Throws std::runtime_error, which names it, if it cannot be
// read or is longer than `most_mib` MiB.
inline std::string read_file(const std::string& path, size_t most_mib) {
  const std::string failure = "cannot read " + path;
  const UniqueFd file(check_errno(open(path.c_str(), O_RDONLY | O_NOCTTY | O_CLOEXEC), failure.c_str()));
  std::string text;
  for (std::array<char, 16384> block; text.size() <= most_mib << 20;) {
    const ssize_t size =
        check_errno(TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size())), failure.c_str());
    if (size == 0) return text;
    text.append(block.data(), static_cast<size_t>(size));
  }
  throw std::runtime_error(failure + ": it is larger than " + std::to_string(most_mib) + " MiB");
}

}  // namespace redat::tools
