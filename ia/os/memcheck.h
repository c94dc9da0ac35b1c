#pragma once

#include <cstdlib>
#include <cstring>

namespace redat::ia {

// Whether the process runs under valgrind's memcheck, which loads its library into every program.
inline bool under_memcheck() {
  const char* const preloaded = secure_getenv("LD_PRELOAD");
  return preloaded != nullptr && std::strstr(preloaded, "/vgpreload_memcheck-") != nullptr;
}

}  // namespace redat::ia
