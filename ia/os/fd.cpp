#include "ia/os/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdint>

#include "ia/os/cancellation.h"

namespace redat::ia {
namespace {

// One bit for each descriptor up to the kernel's default ceiling, fs.nr_open.
constexpr int kMarkable = 1 << 20;
std::array<std::atomic<std::uint64_t>, kMarkable / 64> marks;

// The kernel's table of descriptors starts with 64 entries, and doubles. In a process with threads, each
// doubling waits for an RCU grace period, of 10 ms or more, during which the caller holds an adapter's lock.
// So the table takes one large step: for nothing while there is only one thread, and else when it is nearly
// full.
constexpr int kNearlyFull = 56;
constexpr rlim_t kLargeTable = 4096;  // 32 KiB of the kernel's memory
std::atomic<int> widen_table_at{0};

bool is_only_thread() {
  struct stat threads {};
  return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

void widen_table(int newest) noexcept {
  const int error = errno;
  const Uncancellable held;
  const bool widens = newest >= kNearlyFull || is_only_thread();
  widen_table_at.store(widens ? INT_MAX : kNearlyFull, std::memory_order_relaxed);
  if (rlimit limit{}; widens && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    // Not a copy of `newest`: closing that would drop the process's locks on the file.
    const Fd any = Fd::attempt(eventfd, 0U, EFD_CLOEXEC);
    const int highest =
        fcntl(any.get(), F_DUPFD_CLOEXEC, static_cast<int>(std::min(limit.rlim_cur, kLargeTable)) - 1);
    // Not close(): a preloaded library that wraps it may take so high a number for one of its own.
    if (highest >= 0) syscall(SYS_close, highest);
  }
  errno = error;
}

}  // namespace

void mark_for_fork(int fd, bool marked) noexcept {
  if (fd < 0 || fd >= kMarkable) return;
  auto& word = marks[static_cast<std::size_t>(fd / 64)];
  const std::uint64_t bit = std::uint64_t{1} << (fd % 64);
  if (marked) {
    word.fetch_or(bit, std::memory_order_relaxed);
  } else {
    word.fetch_and(~bit, std::memory_order_relaxed);
  }
}

void close_marked_in_child() noexcept {
  for (std::size_t index = 0; index < marks.size(); ++index) {
    if (marks[index].load(std::memory_order_relaxed) == 0) continue;
    for (std::uint64_t word = marks[index].exchange(0); word != 0; word &= word - 1) {
      ::close(static_cast<int>(index * 64) + std::countr_zero(word));
    }
  }
}

StandardStreamGuard::StandardStreamGuard() noexcept {
  std::array<pollfd, 3> streams{{{STDIN_FILENO, 0, 0}, {STDOUT_FILENO, 0, 0}, {STDERR_FILENO, 0, 0}}};
  poll(streams.data(), streams.size(), 0);
  for (const pollfd& stream : streams) {
    if ((stream.revents & POLLNVAL) == 0) continue;
    const int filler = open("/", O_PATH | O_CLOEXEC);
    if (filler > STDERR_FILENO) {
      ::close(filler);
    } else if (filler >= 0) {
      filled_[static_cast<std::size_t>(filler)] = true;
    }
  }
}

StandardStreamGuard::~StandardStreamGuard() {
  const int error = errno;
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    // The application may have put a file of its own there meanwhile.
    if (filled_[static_cast<std::size_t>(fd)] && (fcntl(fd, F_GETFL) & O_PATH) != 0) ::close(fd);
  }
  errno = error;
}

// A low number can still come, if the stream is closed or another thread's guard ends at that moment.
Fd::Fd(int fd) noexcept : fd_(fd) {
  if (fd >= 0 && fd <= STDERR_FILENO) {
    fd_ = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(fd);
  }
  mark_for_fork(fd_, true);
  if (fd_ >= widen_table_at.load(std::memory_order_relaxed)) widen_table(fd_);
}

void Fd::reset() noexcept {
  if (fd_ < 0) return;
  mark_for_fork(fd_, false);
  ::close(std::exchange(fd_, -1));
}

bool file_size_allowed(std::size_t size) noexcept {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

EventFd::EventFd() : fd_(Fd::make("create an eventfd", eventfd, 0U, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void EventFd::set() {
  if (!std::exchange(set_, true)) uncancelled(eventfd_write, fd(), eventfd_t{1});
}

void EventFd::clear() {
  eventfd_t count = 0;
  if (std::exchange(set_, false)) uncancelled(eventfd_read, fd(), &count);
}

}  // namespace redat::ia
