#pragma once

#include <string>
#include <vector>

#include "ia/os/fd.h"
#include "state/layout.h"

namespace redat::datrun {

// Tells `datctl why` where this host's ranks stand. Whatever goes wrong with it, the job goes on.
class JobFile {
 public:
  JobFile(const std::string& launch, size_t job_size, size_t first_rank, size_t ranks);
  JobFile(const JobFile&) = delete;
  ~JobFile();

  // `rank` counts from this host's first.
  void set_pid(size_t rank, int pid) { ranks_.at(rank).pid = pid; }
  void set_stage(size_t rank, state::RankStage stage);
  void publish() noexcept;

 private:
  state::Launch launch_{};
  std::vector<state::LaunchedRank> ranks_;
  std::string name_;
  ia::Fd folder_;
  ia::Fd file_;
};

}  // namespace redat::datrun
