// Finds the key of a datrun's job, which is a file in memory that datrun and its ranks hold open.
#pragma once

#include <string>

namespace redat::ia::tls {

inline constexpr const char* kJobKeyName = "datrun-key";

// datrun names the key /proc/PID/fd/N, which a rank in a container, or with another group or fewer
// capabilities, cannot reach. Then this gives descriptor N of the rank, or of the nearest ancestor that has
// not closed it. Any other path stays as it is.
std::string within_reach(const std::string& path);

}  // namespace redat::ia::tls
