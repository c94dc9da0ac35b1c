#pragma once

#include "conf/key_file.h"
#include "tools/common/unique_fd.h"

namespace redat::datrun {

// Gives the tree and the ranks the job's key, unless REDAT_KEY_FILE is set already, be it to `none`. The key
// lies in a file in memory, which no cleaner finds and no kill leaves behind. The variable names datrun's
// descriptor of it in /proc, and the ranks inherit that descriptor too: see ia/soft/tls/job_key.h.
class JobKey {
 public:
  explicit JobKey(const conf::SharedKey& key);

 private:
  tools::UniqueFd file_;
};

}  // namespace redat::datrun
