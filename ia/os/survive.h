#pragma once

#include <exception>
#include <type_traits>

#include "ia/os/log.h"

namespace redat::ia {

[[gnu::cold, gnu::noinline]] inline void log_survived(const std::exception& error) noexcept {
  log(Level::error, "progress: ", error.what());
}

// One failed handler, out of memory as a rule, must not take the other connections' events with it.
// Returns false after a failure, else the result of the call if it has one, else true.
template <typename Call>
[[gnu::always_inline]] inline bool survive(const Call& call) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return true;
    } else {
      return call();
    }
  } catch (const std::exception& error) {
    log_survived(error);
    return false;
  }
}

}  // namespace redat::ia
