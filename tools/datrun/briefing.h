#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <vector>

#include "tools/datrun/record.h"
#include "tools/datrun/settings.h"

namespace redat::datrun {

// All that an agent needs to run its host's part as if the user had typed the command there. It travels on
// standard input, where no shell can mangle it and no other user can see the token.
class Briefing {
 public:
  // The records for this process's job, with a new token.
  static std::string encode(const Settings& settings);

  // Takes the next record, and returns whether it was the last. Throws if it is of another version.
  bool add(Record record);

  // The host's index. Throws if the name is not in the job.
  size_t place_of(const std::string& name) const;
  std::string describe(size_t place) const { return describe_host(place, places_.at(place)); }
  // Gives this process the starter's directory, umask and environment, and returns the host's settings.
  // `keep_environment` is for srun, which has passed it on already, with changes for this node.
  Settings adopt(size_t place, bool keep_environment) const;

 private:
  std::vector<std::string> places_;
  std::string directory_;
  mode_t umask_ = 0;
  std::vector<std::string> variables_;
  bool terminal_ = false;
  std::vector<std::string> arguments_;
};

}  // namespace redat::datrun
