#include "tools/datrun/job_file.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "state/folder.h"
#include "state/job.h"

namespace redat::datrun {
namespace {

uint64_t now() {
  return static_cast<uint64_t>(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

bool publishing_is_off() {
  const char* const setting = std::getenv("REDAT_ADMIN");
  return setting != nullptr && strcasecmp(setting, "off") == 0;
}

}  // namespace

JobFile::JobFile(const std::string& launch, size_t job_size, size_t first_rank, size_t ranks)
    : name_(state::process_id().append(state::kLaunchSuffix)) {
  launch_.magic = state::kLaunchMagic;
  launch_.version = state::kVersion;
  launch_.job_size = static_cast<uint32_t>(job_size);
  const std::string job = state::job_in_environment();
  launch_.job.assign(job.empty() ? launch : job);
  launch_.name.assign(launch);
  for (size_t rank = first_rank; rank < first_rank + ranks; ++rank)
    ranks_.push_back({static_cast<uint32_t>(rank), 0, state::RankStage::running, 0, now()});
}

JobFile::~JobFile() {
  if (folder_) unlinkat(folder_.get(), name_.c_str(), 0);
}

void JobFile::set_stage(size_t rank, state::RankStage stage) {
  if (std::exchange(ranks_.at(rank).stage, stage) != stage) ranks_[rank].since = now();
}

// A file that has been swept or removed is made again.
void JobFile::publish() noexcept {
  std::array<iovec, 2> parts{{{&launch_, sizeof launch_}, {ranks_.data(), ranks_.size() * sizeof ranks_[0]}}};
  if (publishing_is_off() || !ia::file_size_allowed(parts[0].iov_len + parts[1].iov_len)) return;
  try {
    if (!file_ || faccessat(folder_.get(), name_.c_str(), F_OK, 0) != 0) {
      folder_ = state::open_runtime_folder(state::runtime_folder());
      file_ = ia::Fd::make("publish the job", openat, folder_.get(), name_.c_str(),
                           O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
      state::mark_live(file_.get());
    }
    ia::check_errno(pwritev(file_.get(), parts.data(), parts.size(), 0), "publish the job");
  } catch (const std::exception&) {
    file_.reset();
  }
}

}  // namespace redat::datrun
