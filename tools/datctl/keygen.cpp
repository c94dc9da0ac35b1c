#include "tools/datctl/keygen.h"

#include "conf/key_file.h"
#include "conf/options.h"
#include "ia/os/kernel.h"
#include "tools/common/unique_fd.h"

namespace redat::datctl {

void keygen(const std::string& path) {
  if (path == conf::kNoKey)
    throw std::runtime_error(
        "REDAT_KEY_FILE=none means no key, and would not find this file: choose another name");
  conf::SharedKey key{};
  if (!ia::fill_random(std::as_writable_bytes(std::span(key))))
    throw std::system_error(errno, std::generic_category(), "cannot get random bytes");
  const std::string line = conf::key_line(key);
  const tools::UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file && errno == EEXIST)
    throw std::runtime_error(path + " exists, and its keys may be in use: name a new file");
  tools::check_errno(file.get(), ("cannot create " + path).c_str());
  errno = ENOSPC;  // the cause of a short write
  if (std::cmp_equal(write(file.get(), line.data(), line.size()), line.size()) && fsync(file.get()) == 0)
    return;
  const int error = errno;
  unlink(path.c_str());
  throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

}  // namespace redat::datctl
