#include "ia/shm/direct.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <memory>
#include <string_view>

#include "ia/cancellation.h"
#include "ia/error.h"
#include "ia/fd.h"
#include "ia/lock.h"
#include "ia/log.h"

namespace redat::ia::shm {
namespace {

using emulation::Cursor;
using emulation::IoVector;
using emulation::pointer;

constexpr auto relaxed = std::memory_order_relaxed;

// Stands for the key during a pull.
constexpr std::uint32_t kPulling = ~0U;
// Below this, half a copy costs less than the hand-over.
constexpr std::size_t kShareFrom = 24 << 10;

// A thread that is stopped, asleep or gone is not inside a cross-memory copy. When in doubt, says true.
bool may_be_copying(pid_t process) {
  const Uncancellable held;
  std::array<char, 320> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/task", process);
  const auto close = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close)> tasks(opendir(path.data()), close);
  if (!tasks) return process == 0 || errno != ENOENT;
  while (const dirent* task = readdir(tasks.get())) {
    if (task->d_name[0] == '.') continue;
    std::snprintf(path.data(), path.size(), "%s/stat", task->d_name);
    const Fd file(openat(dirfd(tasks.get()), path.data(), O_RDONLY | O_CLOEXEC));
    if (!file && errno != ENOENT) return true;
    std::array<char, 128> text{};
    if (read(file.get(), text.data(), text.size() - 1) <= 0) continue;
    const std::string_view line(text.data());
    const char state = text[std::min(line.rfind(')') + 2, line.size())];
    if (state == 'R' || state == 'D') return true;
  }
  return false;
}

// Spoils the first address of a copy that the peer has begun, and waits until it is over or cannot be in the
// kernel. A copy stops at its first fault, so a peer that has not yet entered the kernel then copies nothing,
// however long it stays stopped.
template <typename Pending>
void call_off(iovec& first, pid_t peer, const Pending& pending) {
  std::atomic_ref(first.iov_base).store(nullptr);
  // The deadline is for a peer that scribbles on the page.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (pending() && may_be_copying(peer) && std::chrono::steady_clock::now() < deadline) sched_yield();
}

void copy_shared(const Work& work, std::byte* view) {
  if (work.op == Op::read) {
    emulation::Sink sink;
    sink.open(work.segments().data(), work.length);
    return sink.write(view, work.length);
  }
  if (work.segment_count == 1)
    return emulation::place(view, pointer(work.segments()[0].address), work.length);
  const Segment target{reinterpret_cast<std::uintptr_t>(view), work.length, 0};
  emulation::Sink sink;
  sink.open(&target, work.length);
  for (const Segment& segment : work.segments()) sink.write(pointer(segment.address), segment.length);
}

}  // namespace

void Direct::attach(Side& mine, Side& theirs, int socket, pid_t peer, bool allow_cma) {
  mine_ = &mine;
  theirs_ = &theirs;
  socket_ = socket;
  peer_ = peer;
  cma_ = allow_cma && peer != 0;
  if (!cma_) mine.refuses_cma.store(1, relaxed);
}

void Direct::lend(const emulation::Grant& grant) {
  Loan& loan = mine_->loans[grant.key % kLoans];
  if (loan.key.load(relaxed) == grant.key) return;
  // Each store releases the 0 before it, so a reader that sees a new field then sees that the key has
  // changed.
  loan.key.store(0, relaxed);
  loan.rights.store(grant.region->writable ? grant.rights : grant.rights & ~kWriteRights,
                    std::memory_order_release);
  for (const auto& [field, value] : {std::pair{&loan.origin, grant.origin},
                                     {&loan.address, grant.address},
                                     {&loan.length, grant.length},
                                     {&loan.device, grant.backing.device},
                                     {&loan.inode, grant.backing.inode},
                                     {&loan.offset, grant.backing.offset}}) {
    field->store(value, std::memory_order_release);
  }
  loan.key.store(grant.key, std::memory_order_release);
}

// Sequentially consistent against perform(): either the peer sees the loan gone, or we see its key in use.
void Direct::recall(std::uint32_t key) noexcept {
  for (Loan& loan :
       key == 0 ? std::span<Loan>(mine_->loans) : std::span<Loan>(&mine_->loans[key % kLoans], 1)) {
    if (key == 0 || loan.key.load(relaxed) == key) loan.key.store(0);
  }
  const auto in_use = [&] {
    const std::uint32_t used = theirs_->key_in_use.load();
    return used != 0 && (key == 0 || used == key);
  };
  if (in_use()) call_off(theirs_->vector[0], peer_, in_use);
}

// After an exec or a death the pid names other memory. The socket tells, and is asked once a clock tick.
bool Direct::peer_is_there() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (now.tv_nsec == seen_at_.tv_nsec && now.tv_sec == seen_at_.tv_sec) return true;
  pollfd hang_up{socket_, POLLRDHUP, 0};
  if (uncancelled(poll, &hang_up, nfds_t{1}, 0) != 0) return false;
  seen_at_ = now;
  return true;
}

bool Direct::perform(const Work& work, bool by_cma) {
  constexpr auto acquire = std::memory_order_acquire;
  const Loan& loan = theirs_->loans[work.remote_key % kLoans];
  const std::uint32_t right =
      work.op == Op::read ? DAT_MEM_PRIV_REMOTE_READ_FLAG : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
  if (loan.key.load(acquire) != work.remote_key) return false;
  const std::uint64_t origin = loan.origin.load(acquire);
  if ((loan.rights.load(acquire) & right) == 0 ||
      !within(work.remote_address, work.length, origin, loan.length.load(acquire)))
    return false;
  const std::uint64_t offset = work.remote_address - origin;

  const emulation::Backing backing{loan.device.load(acquire), loan.inode.load(acquire),
                                   loan.offset.load(acquire) + offset};
  const std::uint64_t view = backing.inode != 0 ? keys_.local_view(backing, work.length) : 0;
  if (view == 0) {
    if (!by_cma || !peer_pulls() || !peer_is_there()) return false;
    // One copy promises no order within itself, so the tail is a part of its own.
    std::byte* const address = pointer(loan.address.load(acquire) + offset);
    const std::uint32_t body =
        work.length > emulation::kTailSize ? work.length - emulation::kTailSize : work.length;
    mine_->vector = {{{address, body}, {address + body, work.length - body}}};
  }

  mine_->key_in_use.store(work.remote_key);
  bool done = loan.key.load() == work.remote_key;
  if (done && view != 0) {
    copy_shared(work, pointer(view));
  } else if (done) {
    done = copy_by_cma(work);
  }
  mine_->key_in_use.store(0, std::memory_order_release);
  return done;
}

bool Direct::copy_by_cma(const Work& work) {
  IoVector local;
  Cursor(work.segments().data()).describe(local, work.length);
  const unsigned long parts = work.length > emulation::kTailSize ? 2 : 1;
  const auto call = work.op == Op::read ? process_vm_readv : process_vm_writev;
  const ssize_t moved = call(peer_, local.parts.data(), local.count, mine_->vector.data(), parts, 0);
  if (moved < 0 && errno != EFAULT) give_up_cma(errno);
  return moved == work.length;
}

bool Direct::pull(emulation::Sink& sink, std::uint64_t address, std::uint32_t size) {
  if (!cma_ || !peer_is_there()) return false;
  IoVector local;
  sink.describe(local, size);
  const iovec remote{pointer(address), size};
  const bool shared = local.parts[0].iov_len >= kShareFrom && theirs_->awake.load(relaxed) != 0 &&
                      theirs_->share.state.load(std::memory_order_acquire) != Share::kTaken;
  if (!(shared ? read_with_help(local, remote) : read_peer(local, remote))) return false;
  sink.filled(size);
  return true;
}

// A peer that closes may reuse its buffer at once, so it must be able to call this off, as in perform().
bool Direct::read_peer(const IoVector& local, const iovec& remote) {
  mine_->vector[0] = remote;
  mine_->key_in_use.store(kPulling);
  const ssize_t moved = theirs_->closed.load() == 0 ? process_vm_readv(peer_, local.parts.data(), local.count,
                                                                       mine_->vector.data(), 1, 0)
                                                    : 0;
  mine_->key_in_use.store(0);
  if (theirs_->closed.load() != 0) return false;
  if (moved == static_cast<ssize_t>(remote.iov_len)) return true;
  give_up_cma(moved < 0 ? errno : EFAULT);
  return false;
}

// A sender that is polling has a core to spare, so it writes the first half while we read the second.
bool Direct::read_with_help(IoVector& local, const iovec& remote) {
  const std::size_t half = std::min(remote.iov_len / 2, local.parts[0].iov_len);
  const auto split = [half](const iovec& whole) {
    return std::pair{iovec{whole.iov_base, half},
                     iovec{static_cast<std::byte*>(whole.iov_base) + half, whole.iov_len - half}};
  };
  const auto [source, remote_rest] = split(remote);
  const auto [target, local_rest] = split(local.parts[0]);
  Share& share = theirs_->share;
  share.source = source;
  share.target = target;
  share.state.store(Share::kOffered, std::memory_order_release);

  local.parts[0] = local_rest;
  const bool read = read_peer(local, remote_rest);
  if (share_was_written() || !read) return read;
  local.count = 0;
  local.add(target.iov_base, half);
  return read_peer(local, source);
}

// Ends the offer. Once this returns, the peer writes nothing more for it.
bool Direct::share_was_written() {
  Share& share = theirs_->share;
  std::uint32_t offered = Share::kOffered;
  if (share.state.compare_exchange_strong(offered, Share::kNone)) return false;
  const auto taken = [&] { return share.state.load() == Share::kTaken; };
  // The two halves take about as long as each other.
  const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (taken() && std::chrono::steady_clock::now() < patience) cpu_relax();
  if (taken()) call_off(share.target, peer_, taken);
  return share.state.load() == Share::kWritten;
}

bool Direct::take_share() {
  Share& share = mine_->share;
  std::uint32_t offered = Share::kOffered;
  if (!cma_ || !peer_is_there() || !share.state.compare_exchange_strong(offered, Share::kTaken)) return false;
  const iovec source = share.source;
  const ssize_t moved = process_vm_writev(peer_, &source, 1, &share.target, 1, 0);
  if (moved < 0 && errno != EFAULT) give_up_cma(errno);
  share.state.store(moved == static_cast<ssize_t>(source.iov_len) ? Share::kWritten : Share::kNone,
                    std::memory_order_release);
  return true;
}

void Direct::give_up_cma(int error) {
  log(Level::info, "cross-memory attach to process ", peer_,
      " failed, so data is copied: ", errno_text(error));
  cma_ = false;
  mine_->refuses_cma.store(1, relaxed);
}

}  // namespace redat::ia::shm
