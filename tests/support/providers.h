// What the registry lists, and what redat's provider says of a failure.
#pragma once

#include "tests/support/check.h"

namespace redat::test {

std::vector<DAT_PROVIDER_INFO> listed_providers(DAT_COUNT capacity = 512);

// Why this thread's last failed call failed, in words.
std::string last_reason();

}  // namespace redat::test
