// The keeper is a small child of datrun and the parent of this host's ranks. Each of the two outlives the
// other to kill what is left, so not even SIGKILL leaves a process behind. It is forked before any thread
// or DAT object exists, so ranks inherit none of them.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/unique_fd.h"
#include "tools/datrun/layout.h"

namespace redat::datrun {

// One side of what joins datrun to a rank.
struct RankEnds {
  tools::UniqueFd pmi;
  tools::UniqueFd out;
  tools::UniqueFd err;
};

struct KeeperOrder {
  enum class Kind { start, signal_ranks, signal_all };
  Kind kind;
  int signal;
  std::array<char, 64> launch{};  // with `start`: the job's name
};

struct KeeperReport {
  enum class Kind {
    started,      // `detail` is the pid
    not_started,  // `detail` is errno
    exited,       // `detail` is the wait status
    empty,        // every rank has exited, and so has all that they started
    gone,         // the keeper itself has died
  };
  Kind kind;
  int detail;
  size_t rank;  // counted from this host's first
};

// datrun's handle on the keeper.
class Keeper {
 public:
  Keeper(const std::vector<std::string>& command, const Host& host, size_t job_size, bool bind_to_cores);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() { finish(); }

  // datrun's ends, for it to take.
  std::vector<RankEnds>& ranks() { return ranks_; }

  void order(KeeperOrder::Kind kind, int signal = 0, const std::string& launch = {}) const;
  // Readable while there is a report.
  int fd() const { return socket_.get(); }
  std::optional<KeeperReport> next_report() const;

  // Kills whatever still runs, and waits until it has gone.
  void finish();

 private:
  std::vector<RankEnds> ranks_;
  tools::UniqueFd socket_;
  pid_t pid_ = -1;
};

}  // namespace redat::datrun
