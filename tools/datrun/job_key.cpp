#include "tools/datrun/job_key.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "ia/os/kernel.h"
#include "ia/soft/tls/job_key.h"

namespace redat::datrun {

JobKey::JobKey(const conf::SharedKey& key) {
  using tools::check_errno;
  constexpr const char* kVariable = "REDAT_KEY_FILE";
  constexpr const char* kFailure = "cannot store the job's key";
  constexpr int kAboveShellDescriptors = 10;
  if (const char* const chosen = std::getenv(kVariable); chosen != nullptr && *chosen != '\0') return;

  const std::string line = conf::key_line(key);
  const ia::Fd memory = ia::make_memory_file("store the job's key", ia::tls::kJobKeyName);
  check_errno(write(memory.get(), line.data(), line.size()), kFailure);
  check_errno(fchmod(memory.get(), S_IRUSR), kFailure);
  // Not getpid(): /proc may be another PID namespace's.
  const std::string descriptors = std::filesystem::canonical("/proc/self").string() + "/fd/";
  // Read-only, so that a rank's stray write does no harm.
  const tools::UniqueFd reader(check_errno(
      open((descriptors + std::to_string(memory.get())).c_str(), O_RDONLY | O_CLOEXEC), kFailure));
  file_.reset(check_errno(fcntl(reader.get(), F_DUPFD, kAboveShellDescriptors), kFailure));
  check_errno(setenv(kVariable, (descriptors + std::to_string(file_.get())).c_str(), 1), kFailure);
}

}  // namespace redat::datrun
