#include "state/folder.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <stdexcept>
#include <vector>

#include "ia/os/error.h"
#include "ia/os/kernel.h"
#include "ia/os/proc.h"
#include "state/layout.h"

#ifndef F_OFD_GETLK
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#endif

namespace redat::state {
namespace {

struct flock lock_on(int byte, short type) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

uint32_t random_word() {
  uint32_t word = 0;
  if (ia::fill_random(std::as_writable_bytes(std::span(&word, 1)), false)) return word;
  return static_cast<uint32_t>(std::chrono::system_clock::now().time_since_epoch().count());
}

// "<pid>-<hex digits>.<number>.<suffix>"
bool named_like_an_adapter(std::string_view name) {
  const auto take = [&name](std::string_view alphabet, char end) {
    const std::size_t length = name.find_first_not_of(alphabet);
    if (length == 0 || length == name.npos || name[length] != end) return false;
    name.remove_prefix(length + 1);
    return true;
  };
  return take("0123456789", '-') && take("0123456789abcdef", '.') && take("0123456789", '.');
}

// Removes a dead launcher's file. Returns whether it is a live one's.
bool sweep_launch(int folder, const std::string& name) {
  const ia::Fd file =
      ia::Fd::attempt(openat, folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  uint64_t magic = 0;
  if (!file || pread(file.get(), &magic, sizeof magic, 0) != sizeof magic || magic != kLaunchMagic)
    return false;
  if (card_is_live(file.get())) return true;
  unlinkat(folder, name.c_str(), 0);
  return false;
}

}  // namespace

std::string process_id() {
  static std::atomic<uint64_t> identity{0};
  const auto pid = static_cast<uint32_t>(getpid());
  uint64_t known = identity.load();
  if (known >> 32 != pid) {
    const uint64_t fresh = uint64_t{pid} << 32 | random_word();
    if (identity.compare_exchange_strong(known, fresh)) known = fresh;
  }
  char text[24];
  std::snprintf(text, sizeof text, "%u-%08x", pid, static_cast<uint32_t>(known));
  return text;
}

std::string default_folder(uid_t user) {
  // Not XDG_RUNTIME_DIR: a batch job and its owner's login shell seldom agree on it.
  return std::string(kDefaultFolderPrefix) + std::to_string(user);
}

std::string runtime_folder() {
  const char* chosen = secure_getenv("REDAT_RUNTIME_DIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : default_folder(geteuid());
}

ia::Fd find_runtime_folder(const std::string& path, bool any_owner) {
  return find_guarded_folder("the runtime folder", path, any_owner);
}

ia::Fd find_guarded_folder(const std::string& what, const std::string& path, bool any_owner) {
  ia::Fd folder = ia::Fd::attempt(open, path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (!folder && errno == ENOENT) return folder;
  struct stat status {};
  if (!folder || fstat(folder.get(), &status) != 0) {
    ia::fail_errno(errno, "open " + what + ' ' + path);
  }
  if (status.st_uid != geteuid() && !any_owner) {
    throw std::runtime_error(what + ' ' + path + " belongs to another user");
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw std::runtime_error("other users may write to " + what + ' ' + path);
  }
  return folder;
}

ia::Fd open_runtime_folder(const std::string& path) {
  // Made by anyone else, it would end that user's publishing.
  if (user_of_default_folder(path).value_or(geteuid()) != geteuid()) {
    throw std::runtime_error("the runtime folder " + path + " is meant for another user");
  }
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    ia::fail_errno(errno, "make the runtime folder " + path);
  }
  ia::Fd folder = find_runtime_folder(path, false);
  if (!folder) ia::fail_errno(ENOENT, "open the runtime folder " + path);
  return folder;
}

std::optional<uid_t> user_of_default_folder(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  uid_t user = 0;
  std::from_chars(path.data() + std::min(path.size(), kDefaultFolderPrefix.size()), path.data() + path.size(),
                  user);
  return path == default_folder(user) ? std::optional(user) : std::nullopt;
}

sockaddr_un socket_address(int folder, std::string_view name) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%.*s", folder,
                static_cast<int>(name.size()), name.data());
  return address;
}

void mark_live(int file) {
  const char* const action = "lock the state file";
  struct flock open = lock_on(kOpenLockByte, F_WRLCK), pid = lock_on(kPidLockByte, F_WRLCK);
  // Before Linux 3.15 the process lock has to do for both.
  if (fcntl(file, F_OFD_SETLK, &open) != 0 && errno != EINVAL) ia::fail_errno(errno, action);
  ia::check_errno(fcntl(file, F_SETLK, &pid), action);
}

// This only asks, so it cannot get in a publisher's way. In doubt, the card is left alone.
bool card_is_live(int card) noexcept {
  struct flock open = lock_on(kOpenLockByte, F_RDLCK), pid = lock_on(kPidLockByte, F_RDLCK);
  if (fcntl(card, F_OFD_GETLK, &open) == 0) return open.l_type != F_UNLCK;
  return errno != EINVAL || fcntl(card, F_GETLK, &pid) != 0 || pid.l_type != F_UNLCK;
}

std::vector<std::string> sweep(int folder) {
  constexpr size_t kMostFiles = 20'000;   // one user's folder must not keep root from the others'
  constexpr time_t kDebrisSeconds = 600;  // for what no reader can use, and so would warn of for ever
  const std::string own_prefix = process_id() + '.';
  std::vector<std::string> remaining;
  std::vector<std::pair<std::pair<time_t, long>, std::string>> closed;
  const auto names = ia::names_in(".", folder, kMostFiles);
  if (!names && errno == E2BIG) throw std::runtime_error("it holds too many files to be read");
  if (!names) ia::fail_errno(errno, "list the folder");
  for (const std::string& name : *names) {
    if (name.ends_with(kLaunchSuffix) && sweep_launch(folder, name)) remaining.push_back(name);
    const bool draft = name.ends_with(kDraftSuffix);
    if (!(draft || name.ends_with(kCardSuffix))) continue;
    const std::string control = name.substr(0, name.rfind('.')).append(kControlSuffix);
    // Closing any descriptor of one of our own open cards would drop its process lock.
    const bool own = name.starts_with(own_prefix) && faccessat(folder, control.c_str(), F_OK, 0) == 0;
    const ia::Fd card =
        own ? ia::Fd()
            : ia::Fd::attempt(openat, folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status {};
    if (!card || card_is_live(card.get()) || fstat(card.get(), &status) != 0) {
      if (!draft) remaining.push_back(name);
      continue;
    }
    Card content{};
    const bool is_whole = pread(card.get(), &content, sizeof content, 0) == sizeof content;
    const bool is_card = content.magic == kCardMagic;
    // The folder may be one that the user keeps other files in.
    if (!is_card && !named_like_an_adapter(name)) {
      if (!draft) remaining.push_back(name);
      continue;
    }
    const bool is_debris = draft || !is_card || !is_whole || content.version != kVersion;
    const bool old = is_debris && std::time(nullptr) - status.st_mtim.tv_sec > kDebrisSeconds;
    if (draft && !old) continue;  // its maker may be about to lock it
    unlinkat(folder, control.c_str(), 0);
    if (old || (is_card && status.st_size == sizeof(Card))) {
      unlinkat(folder, name.c_str(), 0);
    } else {
      closed.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, name});
    }
  }
  std::sort(closed.begin(), closed.end(), std::greater<>());
  for (size_t i = 0; i < closed.size(); ++i) {
    if (i < kKeptCards) {
      remaining.push_back(closed[i].second);
    } else {
      unlinkat(folder, closed[i].second.c_str(), 0);
    }
  }
  return remaining;
}

}  // namespace redat::state
