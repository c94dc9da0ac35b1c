#pragma once

#include <cstdint>
#include <string>

namespace redat::datctl {

// The argument of --since, as seconds of Unix time. It is an age, such as 24h or 1h30m, or a local date, with
// or without a time. Throws admin::Failure.
int64_t parse_since(const std::string& text);

}  // namespace redat::datctl
