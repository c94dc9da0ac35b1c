#pragma once

namespace redat::dapl {

// How far a call's short path got. That path calls nothing, so that it need save no register. What takes a
// call is left to a second step, which gets `rest`.
template <typename Rest>
struct Shortcut {
  bool taken = false;    // if not, it has done nothing
  Rest* rest = nullptr;  // null if it has done all
};

}  // namespace redat::dapl
