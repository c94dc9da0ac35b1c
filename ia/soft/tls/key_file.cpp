#include "ia/soft/tls/key_file.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "conf/dat_conf.h"
#include "ia/os/fd.h"
#include "ia/os/kernel.h"
#include "ia/os/settings.h"
#include "ia/progress/lock.h"

namespace redat::ia::tls {
namespace {

std::string home_folder() {
  if (const auto home = text_setting("HOME")) return *home;
  passwd entry{}, *found = nullptr;
  std::vector<char> text(16 << 10);
  foreign(getpwuid_r, geteuid(), &entry, text.data(), text.size(), &found);
  if (found == nullptr)
    fail(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE, "HOME is not set, and the user has no home");
  return entry.pw_dir;
}

// Root or an orchestrator may give a job its key through a group or an ACL, whose mask shows as the group's
// bits. On a user's own file those bits are a slip of the umask, and the group is often everybody.
bool is_private(const struct stat& file) {
  const bool is_own = file.st_uid == geteuid() && file.st_uid != 0;
  return (file.st_mode & (is_own ? S_IRWXG | S_IRWXO : S_IRWXO)) == 0;
}

// The key is written under another name first, so that nobody reads half of one. link() never replaces a
// file, also on NFS, so the first key stays.
void make_key(const std::string& path) {
  const auto check = [&](long result) {
    if (result < 0 && errno != EEXIST) fail_errno(errno, "make the user's key " + conf::quote(path));
  };
  for (std::size_t slash = 0; (slash = path.find('/', slash + 1)) != path.npos;) {
    if (const std::string folder = path.substr(0, slash); access(folder.c_str(), F_OK) != 0)
      check(mkdir(folder.c_str(), 0700));
  }
  conf::SharedKey key{};
  check(fill_random(std::as_writable_bytes(std::span(key))) ? 0 : -1);
  const std::string line = conf::key_line(key);
  if (!file_size_allowed(line.size())) fail_errno(EFBIG, "make the user's key (see ulimit -f)");
  std::string draft = path + ".XXXXXX";
  const Fd file = Fd::attempt(mkostemp, draft.data(), O_CLOEXEC);
  check(file.get());
  errno = ENOSPC;  // the cause of a short write
  const bool made = std::cmp_equal(write(file.get(), line.data(), line.size()), line.size()) &&
                    fsync(file.get()) == 0 && link(draft.c_str(), path.c_str()) == 0;
  const int error = errno;
  unlink(draft.c_str());
  errno = error;
  check(made ? 0 : -1);
}

}  // namespace

std::string absolute_key_path(const std::string& path) {
  if (path.starts_with("~/")) return home_folder() + path.substr(1);
  std::array<char, PATH_MAX> folder{};
  return path.starts_with('/') || getcwd(folder.data(), folder.size()) == nullptr
             ? path
             : folder.data() + ('/' + path);
}

std::vector<conf::SharedKey> read_keys(const std::string& path) {
  const auto refuse = [&](const std::string& why, DAT_RETURN_TYPE type = DAT_INVALID_PARAMETER) {
    const char* const origin = text_setting("REDAT_KEY_FILE") ? " (from REDAT_KEY_FILE)" : "";
    fail(type, DAT_NO_SUBTYPE, "cannot use the key file " + conf::quote(path) + origin + ": " + why);
  };
  const Fd file = Fd::attempt(open, path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) {
    const int error = errno;
    if (error == EMFILE || error == ENFILE) fail_errno(error, "open the key file");
    refuse(errno_text(error) + (error == ENOENT ? "; `datctl keygen` makes one" : ""));
  }
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  if (!is_private(status))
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

std::string users_key_file() {
  const std::string chosen = text_setting("XDG_CONFIG_HOME").value_or("");
  std::string path = absolute_key_path((chosen.starts_with('/') ? chosen : "~/.config") + "/redat/key");
  if (access(path.c_str(), F_OK) != 0) make_key(path);
  return path;
}

}  // namespace redat::ia::tls
