#pragma once

#include <string>

namespace redat::datrun {

// A key from the token, in a file that REDAT_KEY_FILE names to the tree and the ranks. A real file, so that
// ranks in a container can open it too. There is none if the variable names a key already.
class JobKey {
 public:
  explicit JobKey(const std::string& token);
  JobKey(const JobKey&) = delete;
  ~JobKey();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace redat::datrun
