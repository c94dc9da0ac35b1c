#pragma once

namespace redat::dapl {

// The result of a call's short path. That path calls no function, so that it need save no register. Whatever
// needs a call is left to a second step, which gets `rest`.
template <typename Rest>
struct Shortcut {
  bool taken = false;    // false: nothing was changed, so take the general path
  Rest* rest = nullptr;  // null if no second step is needed
};

}  // namespace redat::dapl
