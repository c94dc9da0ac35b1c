// A child process that works out one short answer, since a provider or a driver may crash or hang.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "tools/common/unique_fd.h"

namespace redat::datctl {

// It is killed if it is still there at destruction.
class Child {
 public:
  // `afterwards` runs in the child once it has answered.
  explicit Child(const std::function<std::string()>& work, const std::function<void()>& afterwards = {});
  ~Child() { end(); }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  pid_t pid() const { return pid_; }

  // Empty if the child died without one; nothing if the time ran out.
  std::optional<std::string> answer(std::chrono::duration<double> timeout) const;
  // How a child died that gave no answer, such as "crashed: Segmentation fault".
  std::string cause_of_death();

 private:
  int end();

  pid_t pid_ = 0;
  tools::UniqueFd answer_;
};

}  // namespace redat::datctl
