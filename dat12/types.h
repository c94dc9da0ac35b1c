// This folder is compiled against the 2.0 headers. The structures of 1.2 come from its public header, in the
// namespace v12.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/redat.h>

namespace v12 {
#undef _DAT_STRUCTURES_H_
#include <dat/dat_structures.h>
}  // namespace v12

// Begins the definition of dat_NAME. In C++ that name is taken by the declaration of 2.0.
#define REDAT_CALL_1_2(name, ...)                            \
  DAT_RETURN call_##name(__VA_ARGS__) __asm__("dat_" #name); \
  DAT_RETURN call_##name(__VA_ARGS__)
