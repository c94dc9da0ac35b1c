#include "ia/tls/key_ring.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "conf/dat_conf.h"
#include "ia/fd.h"
#include "ia/log.h"
#include "ia/settings.h"

namespace redat::ia::tls {
namespace {

// No shell expands ~ in dat.conf, where it gives each user a key. The process may change its folder later.
std::string absolute(const std::string& path) {
  if (path.starts_with("~/")) return text_setting("HOME").value_or("~") + path.substr(1);
  std::array<char, PATH_MAX> folder{};
  return path.starts_with('/') || getcwd(folder.data(), folder.size()) == nullptr
             ? path
             : folder.data() + ('/' + path);
}

std::vector<conf::SharedKey> read_keys(const std::string& path) {
  const auto refuse = [&](const std::string& why, DAT_RETURN_TYPE type = DAT_INVALID_PARAMETER) {
    fail(type, DAT_NO_SUBTYPE, "cannot use the key file " + conf::quote(path) + ": " + why);
  };
  const Fd file = Fd::attempt(open, path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) {
    const int error = errno;
    if (error == EMFILE || error == ENFILE) fail_errno(error, "open the key file");
    refuse(errno_text(error) + (error == ENOENT ? "; `datctl keygen` makes one" : ""));
  }
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    refuse("other users may read or change it; run chmod 600 on it", DAT_PRIVILEGES_VIOLATION);
  std::string text(conf::kMaxKeyFileBytes + 1, '\0');
  const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), text.data(), text.size()));
  if (size < 0) refuse(errno_text(errno));
  if (std::cmp_equal(size, text.size())) refuse("it is longer than 16 KiB");
  text.resize(static_cast<std::size_t>(size));
  try {
    return conf::parse_keys(text);
  } catch (const std::invalid_argument& error) {
    refuse(error.what());
  }
  return {};
}

}  // namespace

KeyRing::KeyRing(const std::string& path) : path_(absolute(path)), keys_(read_keys(path_)) {}

const std::vector<conf::SharedKey>& KeyRing::current() {
  try {
    keys_ = read_keys(path_);
    reported_ = false;
  } catch (const Error& error) {
    // Whatever the log level, since a key that was meant to be revoked still works.
    if (!std::exchange(reported_, true))
      write_log(Level::warning, std::string("the earlier keys stay: ") + error.what());
  }
  return keys_;
}

}  // namespace redat::ia::tls
