#include "ia/state/card_file.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

#include "ia/error.h"
#include "ia/state/folder.h"

namespace redat::state {
namespace {

void lock_byte(int file, int command, int byte) {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  lock.l_start = byte;
  lock.l_len = 1;
  ia::check_errno(fcntl(file, command, &lock), "lock the state file");
}

void try_sweep(int folder) noexcept {
  try {
    sweep(folder);
  } catch (const std::exception&) {
    // Out of memory or descriptors: the next process, or the next reader, sweeps instead.
  }
}

}  // namespace

CardFile::CardFile(const Card& card) : folder_(open_runtime_folder(runtime_folder())) {
  static std::atomic<uint64_t> opened{0};
  static std::atomic<pid_t> swept_by{0};
  if (swept_by.exchange(card.pid) != card.pid) try_sweep(folder_.get());

  const std::string id = process_id() + '.' + std::to_string(++opened);
  card_name_ = id + std::string(kCardSuffix);
  control_name_ = id + std::string(kControlSuffix);
  const std::string draft_name = id + std::string(kDraftSuffix);
  try {
    create(card, draft_name);
  } catch (...) {
    unlinkat(folder_.get(), control_name_.c_str(), 0);
    unlinkat(folder_.get(), draft_name.c_str(), 0);
    throw;
  }
}

void CardFile::create(const Card& card, const std::string& draft_name) {
  card_ = ia::Fd::checked(
      openat(folder_.get(), draft_name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
      "make a file in the runtime folder");
  lock_byte(card_.get(), F_OFD_SETLK, kOpenLockByte);
  lock_byte(card_.get(), F_SETLK, kPidLockByte);
  const ssize_t written = write(card_.get(), &card, sizeof card);
  if (written != sizeof card) ia::fail_errno(written < 0 ? errno : ENOSPC, "write the state file");

  const char* const action = "make the control socket";
  control_ = ia::Fd::checked(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), action);
  const int on = 1;
  ia::check_errno(setsockopt(control_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on), action);
  ia::check_errno(fchmod(control_.get(), 0600), action);  // bind() gives the file the socket's mode
  const sockaddr_un address = socket_address(folder_.get(), control_name_);
  ia::check_errno(bind(control_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), action);

  ia::check_errno(renameat(folder_.get(), draft_name.c_str(), folder_.get(), card_name_.c_str()),
                  "name the state file");
}

CardFile::~CardFile() {
  if (!folder_) return;
  unlinkat(folder_.get(), control_name_.c_str(), 0);
  if (failures_ == 0) {
    unlinkat(folder_.get(), card_name_.c_str(), 0);
    return;
  }
  futimens(card_.get(), nullptr);  // its lifetime counts from now
  card_.reset();
  try_sweep(folder_.get());
}

void CardFile::record_failure(const Event& event) noexcept {
  const size_t offset = sizeof(Card) + failures_ % kCardFailures * sizeof event;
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
