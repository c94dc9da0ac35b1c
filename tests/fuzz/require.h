#pragma once

#include <cstdio>
#include <cstdlib>

namespace redat::fuzz {

// An abort makes libFuzzer print the stack and keep the input.
inline void require(bool holds, const char* what = "the target's invariant") {
  if (holds) return;
  std::fprintf(stderr, "not true: %s\n", what);
  std::abort();
}

}  // namespace redat::fuzz
