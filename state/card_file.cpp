#include "state/card_file.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <vector>

#include "ia/os/error.h"
#include "state/folder.h"

namespace redat::state {
namespace {

// std::filesystem would have the C library allocate.
std::string absolute(const std::string& path) {
  if (path.starts_with('/')) return path;
  std::array<char, PATH_MAX> here{};
  if (getcwd(here.data(), here.size()) == nullptr) ia::fail_errno(errno, "find the working directory");
  return here.data() + ('/' + path);
}

void try_sweep(int folder) noexcept {
  try {
    sweep(folder);
  } catch (const std::exception&) {
    // Out of memory or descriptors: the next process, or the next reader, sweeps instead.
  }
}

ia::Fd make_card(int folder, const std::string& name, std::span<const std::byte> content) {
  const char* const action = "write the state file";
  if (!ia::file_size_allowed(content.size())) ia::fail_errno(EFBIG, action);
  ia::Fd card = ia::Fd::make("make a file in the runtime folder", openat, folder, name.c_str(),
                             O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  mark_live(card.get());
  const ssize_t written = write(card.get(), content.data(), content.size());
  if (written != std::ssize(content)) ia::fail_errno(written < 0 ? errno : ENOSPC, action);
  return card;
}

ia::Fd make_control_socket(int folder, const std::string& name) {
  const char* const action = "make the control socket";
  ia::Fd control = ia::Fd::make(action, socket, AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const int on = 1;
  ia::check_errno(setsockopt(control.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on), action);
  ia::check_errno(fchmod(control.get(), 0600), action);  // bind() gives the file the socket's mode
  const sockaddr_un address = socket_address(folder, name);
  ia::check_errno(bind(control.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), action);
  return control;
}

}  // namespace

CardFile::CardFile(const Card& card) : folder_path_(absolute(runtime_folder())) {
  static std::atomic<uint64_t> opened{0};
  static std::atomic<pid_t> swept_by{0};
  ia::Fd folder = open_runtime_folder(folder_path_);
  if (swept_by.exchange(card.pid) != card.pid) try_sweep(folder.get());

  const std::string id = process_id() + '.' + std::to_string(++opened);
  card_name_ = id + std::string(kCardSuffix);
  control_name_ = id + std::string(kControlSuffix);
  draft_name_ = id + std::string(kDraftSuffix);
  create(std::move(folder), std::as_bytes(std::span(&card, 1)));
}

void CardFile::create(ia::Fd folder, std::span<const std::byte> content) {
  try {
    ia::Fd card = make_card(folder.get(), draft_name_, content);
    ia::Fd control = make_control_socket(folder.get(), control_name_);
    ia::check_errno(renameat(folder.get(), draft_name_.c_str(), folder.get(), card_name_.c_str()),
                    "name the state file");
    // An old card closes only now, so a reader that finds it closed also finds the new one.
    card_ = std::move(card);
    control_ = std::move(control);
  } catch (...) {
    unlinkat(folder.get(), control_name_.c_str(), 0);
    unlinkat(folder.get(), draft_name_.c_str(), 0);
    throw;
  }
  folder_ = std::move(folder);
}

bool CardFile::removed() const noexcept {
  const auto gone = [this](const std::string& name) {
    struct stat unused {};
    return fstatat(folder_.get(), name.c_str(), &unused, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT;
  };
  return gone(card_name_) || gone(control_name_);
}

void CardFile::restore() {
  std::vector<std::byte> content(sizeof(Card) + std::min(failures_, kCardFailures) * sizeof(Event));
  ia::check_errno(static_cast<int>(pread(card_.get(), content.data(), content.size(), 0)),
                  "read the state file");
  ia::Fd folder = open_runtime_folder(folder_path_);
  unlinkat(folder.get(), control_name_.c_str(), 0);
  create(std::move(folder), content);
}

CardFile::~CardFile() {
  if (!folder_) return;
  unlinkat(folder_.get(), control_name_.c_str(), 0);
  if (failures_ == 0) {
    unlinkat(folder_.get(), card_name_.c_str(), 0);
    return;
  }
  futimens(card_.get(), nullptr);  // sweep() keeps the newest
  card_.reset();
  try_sweep(folder_.get());
}

void CardFile::record_failure(const Event& event) noexcept {
  const size_t place = failures_ == 0 ? 0 : 1 + (failures_ - 1) % (kCardFailures - 1);
  const size_t offset = sizeof(Card) + place * sizeof event;
  if (!card_ || !ia::file_size_allowed(offset + sizeof event)) return;
  // On a full disk the journal still has the event.
  if (pwrite(card_.get(), &event, sizeof event, static_cast<off_t>(offset)) == sizeof event) ++failures_;
}

void CardFile::abandon() noexcept {
  folder_.reset();
  card_.reset();
  control_.reset();
}

}  // namespace redat::state
