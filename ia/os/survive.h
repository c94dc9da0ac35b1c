#pragma once

#include <exception>
#include <type_traits>

#include "ia/os/log.h"

namespace redat::ia {

// One failed handler, out of memory as a rule, must not take the other connections' events with it.
// Returns false after a failure, else the result of the call if it has one, else true.
template <typename Call>
bool survive(const Call& call) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return true;
    } else {
      return call();
    }
  } catch (const std::exception& error) {
    log(Level::error, "progress: ", error.what());
    return false;
  }
}

}  // namespace redat::ia
