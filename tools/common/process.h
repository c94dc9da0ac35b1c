// What a tool asks about, or changes in, its own process.
#pragma once

#include <cstdint>

namespace redat::tools {

// Resident memory, shared pages included.
uint64_t resident_bytes();

// Lifts the soft limit on open descriptors to the hard one.
void raise_descriptor_limit();

}  // namespace redat::tools
