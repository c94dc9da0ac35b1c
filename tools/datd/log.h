#pragma once

#include <string>

namespace redat::datd {

// Writes one line to datd's log, which is standard error. Control characters are escaped.
void say(const std::string& text);

}  // namespace redat::datd
