#include "ia/shm/direct.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "ia/cancellation.h"
#include "ia/error.h"
#include "ia/log.h"
#include "ia/shm/copier.h"

namespace redat::ia::shm {
namespace {

using emulation::Cursor;
using emulation::IoVector;
using emulation::pointer;
using emulation::Pull;

constexpr auto relaxed = std::memory_order_relaxed;

// Stands for the key during a pull.
constexpr std::uint32_t kPulling = ~0U;
// Below this, half a copy costs less than the hand-over.
constexpr std::size_t kShareFrom = 24 << 10;
// Far less than an exec takes to start a program.
constexpr auto kSeenFor = std::chrono::microseconds(50);

void spoil(iovec& first) { std::atomic_ref(first.iov_base).store(nullptr); }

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

void Direct::attach(Side& mine, Side& theirs, int socket, pid_t peer) {
  mine_ = &mine;
  theirs_ = &theirs;
  socket_ = socket;
  peer_ = peer;
  mine.process.store(getpid(), relaxed);
  cma_ = peer != 0 && settings_.cma && settings_.cma->allowed();
  if (!cma_) mine.refuses_cma.store(1, relaxed);
}

bool Direct::allows_stores(const emulation::Grant& grant) const {
  return settings_.shared_stores && grant.backing.inode != 0;
}

// A window's key is not lent, since a bind or an invalidation must end it at once.
bool Direct::should_lend(const emulation::Grant& grant) {
  return mine_->loans[grant.key % kLoans].key.load(relaxed) != grant.key && !grant.is_window() &&
         (allows_stores(grant) || (peer_pulls() && peer_is_observable()));
}

void Direct::lend(const emulation::Grant& grant) {
  const emulation::Backing backing = allows_stores(grant) ? grant.backing : emulation::Backing{};
  if (backing.inode != 0) stored_keys_.insert(grant.key);
  Loan& loan = mine_->loans[grant.key % kLoans];
  // Each store releases the 0 before it, so a reader that sees a new field then sees that the key has
  // changed.
  loan.key.store(0, relaxed);
  loan.rights.store(grant.region->writable ? grant.rights : grant.rights & ~kWriteRights,
                    std::memory_order_release);
  for (const auto& [field, value] : {std::pair{&loan.origin, grant.origin},
                                     {&loan.address, grant.address},
                                     {&loan.length, grant.length},
                                     {&loan.device, backing.device},
                                     {&loan.inode, backing.inode},
                                     {&loan.offset, backing.offset}}) {
    field->store(value, std::memory_order_release);
  }
  loan.key.store(grant.key, std::memory_order_release);
}

// Sequentially consistent against perform(): either the peer sees the loan gone, or we see its key in use.
bool Direct::recall_loan(std::uint32_t key) noexcept {
  Loan& loan = mine_->loans[key % kLoans];
  if (loan.key.load(relaxed) == key) loan.key.store(0);
  if (theirs_->key_in_use.load() == key) {
    spoil(theirs_->vector[0]);
    if (!(stored_keys_.contains(key) ? peer_has_gone() : copy_is_over())) return false;
  }
  stored_keys_.erase(key);
  return true;
}

// A peer that we cannot observe is not waited for. It only reads, and then finds `closed` and drops what it
// read.
bool Direct::recall_pull() noexcept {
  if (theirs_->key_in_use.load() != kPulling) return true;
  spoil(theirs_->vector[0]);
  return !peer_is_observable() || copy_is_over();
}

bool Direct::recall_share() noexcept {
  if (!share_pending_ || theirs_->share.state.load() != Share::kTaken) return true;
  spoil(theirs_->share.target);
  return copy_is_over();
}

bool Direct::peer_is_observable() noexcept {
  try {
    if (!observable_)
      observable_ = peer_ != 0 && theirs_->process.load(relaxed) == peer_ && can_observe(peer_);
  } catch (const std::bad_alloc&) {
    return false;
  }
  return *observable_;
}

// Only after the spoil. The peer makes one copy at a time, so a `copier` of a later one does no harm.
bool Direct::copy_is_over() noexcept {
  return peer_has_gone() || is_outside_copy(peer_, theirs_->copier.load());
}

// The peer closes its socket only between copies, or once all its threads have ended.
bool Direct::peer_has_gone() const noexcept {
  pollfd hang_up{socket_, POLLRDHUP, 0};
  return hung_up_ || (uncancelled(poll, &hang_up, nfds_t{1}, 0) > 0 && (hang_up.revents & POLLRDHUP) != 0);
}

// Before each copy.
bool Direct::prepare_cma() {
  if (cma_ && !(settings_.cma && settings_.cma->allowed())) give_up_cma(EPERM);
  if (!cma_) return false;
  mine_->copier.store(own_thread(), relaxed);  // released by the store that announces the copy
  // After an exec or a death the pid names other memory. Asking can cost as much as a small copy.
  const auto now = std::chrono::steady_clock::now();
  if (now - seen_at_ < kSeenFor) return true;
  if (peer_has_gone()) return false;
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
    if (!by_cma || !peer_pulls() || !prepare_cma()) return false;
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

bool Direct::should_share(const emulation::Sink& sink, std::uint32_t size) {
  return size >= kShareFrom && sink.contiguous() >= kShareFrom && theirs_->awake.load(relaxed) != 0 && cma_ &&
         peer_is_observable();
}

Pull Direct::pull(emulation::Sink& sink, std::uint64_t address, std::uint32_t size, bool shared) {
  if (!prepare_cma()) return Pull::failed;
  IoVector local;
  sink.describe(local, size);
  const iovec remote{pointer(address), size};
  if (shared) return read_with_help(local, remote);
  return read_peer(local, remote) ? Pull::done : Pull::failed;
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
  // The peer may have spoilt this while it aimed at our access before it.
  if (std::atomic_ref(mine_->vector[0].iov_base).load() == remote.iov_base)
    give_up_cma(moved < 0 ? errno : EFAULT);
  return false;
}

// A sender that is polling has a core to spare, so it writes the first half while we read the second.
Pull Direct::read_with_help(IoVector& local, const iovec& remote) {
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
  own_half_read_ = read_peer(local, remote_rest);
  std::uint32_t offered = Share::kOffered;
  if (!share.state.compare_exchange_strong(offered, Share::kNone)) return share_outcome();
  local.count = 0;
  local.add(target.iov_base, half);
  return own_half_read_ && read_peer(local, source) ? Pull::done : Pull::failed;
}

// Sequentially consistent against take_share() and the doorbell that follows it.
Pull Direct::share_outcome() {
  const std::uint32_t state = theirs_->share.state.load();
  share_pending_ = state == Share::kTaken && !hung_up_;
  if (share_pending_) return Pull::pending;
  return state == Share::kWritten && own_half_read_ ? Pull::done : Pull::failed;
}

bool Direct::take_share() {
  Share& share = mine_->share;
  std::uint32_t offered = Share::kOffered;
  if (!prepare_cma() || !share.state.compare_exchange_strong(offered, Share::kTaken)) return false;
  const iovec source = share.source;
  const ssize_t moved = process_vm_writev(peer_, &source, 1, &share.target, 1, 0);
  if (moved < 0 && errno != EFAULT) give_up_cma(errno);
  share.state.store(moved == static_cast<ssize_t>(source.iov_len) ? Share::kWritten : Share::kNone);
  return true;
}

void Direct::give_up_cma(int error) {
  log(Level::info, "cross-memory attach to process ", peer_,
      " failed, so data is copied: ", errno_text(error));
  cma_ = false;
  mine_->refuses_cma.store(1, relaxed);
}

}  // namespace redat::ia::shm
