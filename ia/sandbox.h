#pragma once

#include <optional>

namespace redat::ia {

// System calls that only add speed. A seccomp filter may answer one by killing the process, and nothing
// tells beforehand whether it would.
class OptionalCalls {
 public:
  // `setting` names the variable that forces them on or off. Calls that opening an adapter makes anyway are
  // `proven` harmless under a filter that is there already.
  explicit OptionalCalls(const char* setting, bool proven = false);

  // Whether the calling thread may make them now. A filter can be installed at any time, so ask each time.
  bool allowed() const;

 private:
  std::optional<bool> settled_;
};

}  // namespace redat::ia
