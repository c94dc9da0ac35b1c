#pragma once

#include <utility>

namespace redat::dapl {

// Runs an action when its scope ends, be it by a return or because the thread was cancelled.
template <typename Action>
class ScopeExit {
 public:
  explicit ScopeExit(Action action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  ~ScopeExit() { action_(); }

 private:
  Action action_;
};

}  // namespace redat::dapl
