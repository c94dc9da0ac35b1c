#include "ia/shm/direct.h"

#include <unistd.h>

#include <cerrno>

#include "ia/cancellation.h"
#include "ia/error.h"
#include "ia/log.h"
#include "ia/shm/copier.h"

namespace redat::ia::shm {
namespace {

using emulation::Cursor;
using emulation::Fetch;
using emulation::IoVector;
using emulation::pointer;

// Stands for the key during a fetch.
constexpr std::uint32_t kFetching = ~0U;
// Below this, half a copy costs less than the hand-over.
constexpr std::size_t kSplitFrom = 24 << 10;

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

void Direct::attach(Side& mine, Side& theirs, const emulation::Stream& stream, pid_t peer) {
  mine_ = &mine;
  theirs_ = &theirs;
  stream_ = &stream;
  peer_ = peer;
  mine.process.store(getpid(), relaxed);
  mine.sentinel.store(settings_.sentinel.byte_for(static_cast<std::uint64_t>(stream.fd())), relaxed);
  cma_ = peer != 0 && settings_.cma && settings_.cma->allowed();
  if (!cma_) mine.refuses_cma.store(1, relaxed);
  if (cma_) settings_.ptracer.admit(peer);
}

bool Direct::allows_stores(const emulation::Grant& grant) const {
  return settings_.shared_stores && grant.backing.inode != 0;
}

// A window's key is not exported, since a bind or an invalidation must end it at once.
bool Direct::should_export(const emulation::Grant& grant) {
  return mine_->exported_keys[grant.key % kExportedKeys].key.load(relaxed) != grant.key &&
         !grant.is_window() && !settings_.under_memcheck &&
         (allows_stores(grant) || (peer_fetches() && peer_is_observable()));
}

void Direct::export_key(const emulation::Grant& grant) {
  const emulation::Backing backing = allows_stores(grant) ? grant.backing : emulation::Backing{};
  if (backing.inode != 0) stored_keys_.insert(grant.key);
  ExportedKey& exported = mine_->exported_keys[grant.key % kExportedKeys];
  // Each store releases the 0 before it, so a reader that sees a new field then sees that the key has
  // changed.
  exported.key.store(0, relaxed);
  exported.rights.store(grant.region->writable ? grant.rights : grant.rights & ~kWriteRights,
                        std::memory_order_release);
  for (const auto& [field, value] : {std::pair{&exported.origin, grant.origin},
                                     {&exported.address, grant.address},
                                     {&exported.length, grant.length},
                                     {&exported.device, backing.device},
                                     {&exported.inode, backing.inode},
                                     {&exported.offset, backing.offset}}) {
    field->store(value, std::memory_order_release);
  }
  exported.key.store(grant.key, std::memory_order_release);
}

// Sequentially consistent against perform(): either the peer sees the exported gone, or we see its key in
// use.
bool Direct::revoke_export(std::uint32_t key) noexcept {
  ExportedKey& exported = mine_->exported_keys[key % kExportedKeys];
  if (exported.key.load(relaxed) == key) exported.key.store(0);
  if (theirs_->key_in_use.load() == key) {
    spoil(theirs_->vector[0]);
    if (!(stored_keys_.contains(key) ? peer_has_gone() : copy_is_over())) return false;
  }
  stored_keys_.erase(key);
  return true;
}

// A peer that we cannot observe is not waited for. It only reads, and then finds `closed` and drops what it
// read.
bool Direct::cancel_fetch() noexcept {
  if (theirs_->key_in_use.load() != kFetching) return true;
  spoil(theirs_->vector[0]);
  return !peer_is_observable() || copy_is_over();
}

bool Direct::cancel_split() noexcept {
  if (!split_pending_ || theirs_->split.state.load() != SplitCopy::kTaken) return true;
  spoil(theirs_->split.target[0]);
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
bool Direct::peer_has_gone() const noexcept { return hung_up_ || stream_->peer_has_closed(); }

// Before each copy.
bool Direct::prepare_cma() {
  if (cma_ && !(settings_.cma && settings_.cma->allowed())) give_up_cma(EPERM);
  if (!cma_) return false;
  mine_->copier.store(own_thread(), relaxed);  // released by the store that announces the copy
  return true;
}

iovec Direct::peers_sentinel() const { return {pointer(theirs_->sentinel.load(relaxed)), 1}; }

bool Direct::perform(const Work& work, bool by_cma) {
  constexpr auto acquire = std::memory_order_acquire;
  const ExportedKey& exported = theirs_->exported_keys[work.remote_key % kExportedKeys];
  const std::uint32_t right =
      work.op == Op::read ? DAT_MEM_PRIV_REMOTE_READ_FLAG : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
  if (exported.key.load(acquire) != work.remote_key) return false;
  const std::uint64_t origin = exported.origin.load(acquire);
  if ((exported.rights.load(acquire) & right) == 0 ||
      !within(work.remote_address, work.length, origin, exported.length.load(acquire)))
    return false;
  const std::uint64_t offset = work.remote_address - origin;

  const emulation::Backing backing{exported.device.load(acquire), exported.inode.load(acquire),
                                   exported.offset.load(acquire) + offset};
  const std::uint64_t view = backing.inode != 0 ? keys_.local_view(backing, work.length) : 0;
  if (view == 0) {
    if (!by_cma || !peer_fetches() || !prepare_cma()) return false;
    // One copy promises no order within itself, so the tail is a part of its own.
    std::byte* const address = pointer(exported.address.load(acquire) + offset);
    const std::uint32_t tail = std::min(work.length, emulation::kTailSize), body = work.length - tail;
    mine_->vector = {{peers_sentinel(), {address, body}, {address + body, tail}}};
  }

  mine_->key_in_use.store(work.remote_key);
  bool done = exported.key.load() == work.remote_key;
  if (done && view != 0) {
    copy_shared(work, pointer(view));
  } else if (done) {
    done = copy_by_cma(work);
  }
  mine_->key_in_use.store(0, std::memory_order_release);
  return done;
}

// The kernel copies each segment and each page apart, so the tail goes through one word of our own.
bool Direct::copy_by_cma(const Work& work) {
  IoVector local;
  local.add(&spare_, 1);
  emulation::Sink sink;
  alignas(emulation::kTailSize) std::array<std::byte, emulation::kTailSize> tail;
  if (work.op == Op::read) {
    sink.open(work.segments().data(), work.length);
    sink.describe(local, work.length);
  } else {
    const std::size_t tail_size = std::min(work.length, emulation::kTailSize);
    Cursor source(work.segments().data());
    source.describe(local, work.length - tail_size);
    source.gather(tail.data(), tail_size);
    local.add(tail.data(), tail_size);
  }
  const auto call = work.op == Op::read ? process_vm_readv : process_vm_writev;
  const ssize_t moved =
      call(peer_, local.parts.data(), local.count, mine_->vector.data(), mine_->vector.size(), 0);
  if (moved < 0 && errno != EFAULT) give_up_cma(errno);
  if (moved - 1 != work.length) return false;
  if (work.op == Op::read) sink.filled(work.length);
  return true;
}

bool Direct::should_split(const emulation::Sink& sink, std::uint32_t size) {
  return size >= kSplitFrom && sink.contiguous() >= kSplitFrom && theirs_->awake.load(relaxed) != 0 && cma_ &&
         !settings_.under_memcheck && peer_is_observable();
}

Fetch Direct::fetch(emulation::Sink& sink, std::uint64_t address, std::uint32_t size, bool shared) {
  if (!prepare_cma()) return Fetch::failed;
  IoVector local;
  local.add(&spare_, 1);
  sink.describe(local, size);
  const iovec remote{pointer(address), size};
  if (shared) return read_with_help(local, remote);
  return read_peer(local, remote) ? Fetch::done : Fetch::failed;
}

// A peer that closes may reuse its buffer at once, so it must be able to call this off, as in perform().
bool Direct::read_peer(const IoVector& local, const iovec& remote) {
  mine_->vector = {{peers_sentinel(), remote, {}}};
  mine_->key_in_use.store(kFetching);
  const ssize_t moved = theirs_->closed.load() == 0 ? process_vm_readv(peer_, local.parts.data(), local.count,
                                                                       mine_->vector.data(), 2, 0)
                                                    : 0;
  mine_->key_in_use.store(0);
  if (theirs_->closed.load() != 0) return false;
  if (moved - 1 == static_cast<ssize_t>(remote.iov_len)) return true;
  // The peer may have spoilt this while it aimed at our access before it.
  if (std::atomic_ref(mine_->vector[0].iov_base).load() != nullptr) give_up_cma(moved < 0 ? errno : EFAULT);
  return false;
}

// A sender that is polling has a core to spare, so it writes the first half while we read the second.
Fetch Direct::read_with_help(IoVector& local, const iovec& remote) {
  const std::size_t half = std::min(remote.iov_len / 2, local.parts[1].iov_len);
  const auto halves = [half](const iovec& whole) {
    return std::pair{iovec{whole.iov_base, half},
                     iovec{static_cast<std::byte*>(whole.iov_base) + half, whole.iov_len - half}};
  };
  const auto [source, remote_rest] = halves(remote);
  const auto [target, local_rest] = halves(local.parts[1]);
  SplitCopy& split = theirs_->split;
  split.source = source;
  split.target = {{{pointer(mine_->sentinel.load(relaxed)), 1}, target}};
  split.state.store(SplitCopy::kOffered, std::memory_order_release);

  local.parts[1] = local_rest;
  own_half_read_ = read_peer(local, remote_rest);
  std::uint32_t offered = SplitCopy::kOffered;
  if (!split.state.compare_exchange_strong(offered, SplitCopy::kNone)) return split_outcome();
  local.count = 1;
  local.add(target.iov_base, half);
  return own_half_read_ && read_peer(local, source) ? Fetch::done : Fetch::failed;
}

// Sequentially consistent against write_half() and the doorbell that follows it.
Fetch Direct::split_outcome() {
  const std::uint32_t state = theirs_->split.state.load();
  split_pending_ = state == SplitCopy::kTaken && !hung_up_;
  if (split_pending_) return Fetch::pending;
  return state == SplitCopy::kWritten && own_half_read_ ? Fetch::done : Fetch::failed;
}

bool Direct::write_half() {
  SplitCopy& split = mine_->split;
  std::uint32_t offered = SplitCopy::kOffered;
  if (!prepare_cma() || !split.state.compare_exchange_strong(offered, SplitCopy::kTaken)) return false;
  const std::array<iovec, 2> source{{{&spare_, 1}, split.source}};
  const ssize_t moved = process_vm_writev(peer_, source.data(), 2, split.target.data(), 2, 0);
  if (moved < 0 && errno != EFAULT) give_up_cma(errno);
  split.state.store(moved - 1 == static_cast<ssize_t>(source[1].iov_len) ? SplitCopy::kWritten
                                                                         : SplitCopy::kNone);
  return true;
}

void Direct::give_up_cma(int error) {
  log(Level::info, "cross-memory attach to process ", peer_,
      " failed, so data is copied: ", errno_text(error));
  cma_ = false;
  mine_->refuses_cma.store(1, relaxed);
}

}  // namespace redat::ia::shm
