#include "ia/soft/shm/cross_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "ia/os/cancellation.h"
#include "ia/os/error.h"
#include "ia/os/log.h"
#include "ia/os/survive.h"
#include "ia/soft/shm/copier.h"

namespace redat::ia::shm {
namespace {

using soft::Cursor;
using soft::IoVector;
using soft::pointer;
using state::CopyObstacle;

}  // namespace

void CrossMemory::attach(Side& mine, Side& theirs, const soft::Stream& stream, pid_t peer) {
  mine_ = &mine;
  theirs_ = &theirs;
  stream_ = &stream;
  peer_ = peer;
  mine.process.store(getpid(), relaxed);
  mine.sentinel.store(settings_.sentinel.byte_for(static_cast<std::uint64_t>(stream.fd())), relaxed);
  cma_ = kHasWideAddresses && peer != 0 && settings_.cma && settings_.cma->allowed();
  if (!cma_) mine.refuses_cma.store(1, relaxed);
  if (cma_) settings_.ptracer.admit(peer);
  if (cma_ || !kHasWideAddresses) return;
  obstacle_ = !settings_.cma || settings_.cma->switched_off() ? CopyObstacle::switched_off
              : peer == 0                                     ? CopyObstacle::pid_namespace
                                                              : CopyObstacle::seccomp_filter;
}

// A window's key is not exported, since a bind or an invalidation must end it at once.
bool CrossMemory::should_export(const soft::Grant& grant) {
  return mine_->exported_keys[grant.key % kExportedKeys].key.load(relaxed) != grant.key &&
         !grant.is_window() && !settings_.under_memcheck && peer_uses_cma() && peer_is_observable();
}

void CrossMemory::export_key(const soft::Grant& grant) {
  ExportedKey& exported = mine_->exported_keys[grant.key % kExportedKeys];
  // A sequence lock, with the key as its version. Each release store publishes the 0 before it, so a reader
  // that sees a new field also sees, at its second load of the key, that the key has changed.
  exported.key.store(0, relaxed);
  exported.rights.store(grant.region->writable ? grant.rights : grant.rights & ~kWriteRights,
                        std::memory_order_release);
  exported.origin.store(grant.origin, std::memory_order_release);
  exported.address.store(grant.address, std::memory_order_release);
  exported.length.store(grant.length, std::memory_order_release);
  exported.key.store(grant.key, std::memory_order_release);
}

// Sequentially consistent against perform(): either the peer sees the key gone, or we see its key in
// use.
bool CrossMemory::revoke_export(std::uint32_t key) noexcept {
  ExportedKey& exported = mine_->exported_keys[key % kExportedKeys];
  if (exported.key.load(relaxed) == key) exported.key.store(0);
  if (theirs_->key_in_use.load() != key) return true;
  std::atomic_ref(theirs_->vector[0].iov_base).store(nullptr);
  // The copy is over if the peer has closed its socket, which it does only between copies or once all its
  // threads have ended; or if /proc shows its thread outside the copy. The peer makes one copy at a time, so
  // reading the `copier` of a later one does no harm.
  return hung_up_ || stream_->peer_has_closed() || is_outside_copy(peer_, theirs_->copier.load());
}

std::array<std::uint64_t, 2> CrossMemory::take_accesses() {
  const std::array sums{theirs_->accessed[0].load(relaxed), theirs_->accessed[1].load(relaxed)};
  const auto before = std::exchange(counted_, sums);
  return {sums[0] - before[0], sums[1] - before[1]};
}

bool CrossMemory::peer_is_observable() noexcept {
  try {
    if (!observable_)
      observable_ = peer_ != 0 && theirs_->process.load(relaxed) == peer_ && can_observe(peer_);
  } catch (const std::bad_alloc&) {
    return false;
  }
  return *observable_;
}

bool CrossMemory::perform(const Work& work) {
  constexpr auto acquire = std::memory_order_acquire;
  const ExportedKey& exported = theirs_->exported_keys[work.remote_key % kExportedKeys];
  const std::uint32_t right =
      work.op == Op::read ? DAT_MEM_PRIV_REMOTE_READ_FLAG : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
  if (work.remote_key == 0 || exported.key.load(acquire) != work.remote_key || !peer_uses_cma()) return false;
  const std::uint64_t origin = exported.origin.load(acquire);
  if ((exported.rights.load(acquire) & right) == 0 ||
      !within(work.remote_address, work.length, origin, exported.length.load(acquire)))
    return false;
  const bool by_file = work.op == Op::write && work.length <= kMostInline && (file_ || open_file());
  if (!by_file && (!settings_.cma || !settings_.cma->allowed())) {
    give_up_cma(EPERM, CopyObstacle::seccomp_filter);
    return false;
  }
  // The kernel promises no order within one iovec, so the last 8 bytes get an iovec of their own and land
  // last.
  const std::uint64_t target = exported.address.load(acquire) + work.remote_address - origin;
  const std::uint32_t tail = std::min(work.length, soft::kTailSize), body = work.length - tail;
  std::array<std::byte, kMostInline> bytes;
  if (by_file) {
    Cursor(work.segments().data()).gather(bytes.data(), work.length);
    mine_->vector = {{{bytes.data(), body != 0 ? body : tail}, {bytes.data() + body, body != 0 ? tail : 0}}};
  } else {
    mine_->vector = {{{pointer(theirs_->sentinel.load(relaxed)), 1},
                      {pointer(target), body},
                      {pointer(target + body), tail}}};
  }
  mine_->copier.store(own_thread(), relaxed);  // released by the next store

  mine_->key_in_use.store(work.remote_key);
  const bool done = exported.key.load() == work.remote_key &&
                    (by_file ? uncancelled(pwritev, file_.get(), mine_->vector.data(), 2,
                                           static_cast<off_t>(target)) == std::int64_t{work.length}
                             : copy_by_cma(work));
  mine_->key_in_use.store(0, std::memory_order_release);
  Shared<std::uint64_t>& sum = mine_->accessed[work.op == Op::read ? 1 : 0];
  if (done) sum.store(sum.load(relaxed) + work.length, relaxed);
  return done;
}

// A trial write to the peer's sentinel proves that the file belongs to the program that connected, and that
// the kernel allows writes through it.
bool CrossMemory::open_file() {
  constexpr int kMostFiles = 16;
  if (!file_works_ || settings_.memory_files >= kMostFiles) return false;
  const Uncancellable held;
  survive([this] {
    file_ = Fd::attempt(open, ("/proc/" + std::to_string(peer_) + "/mem").c_str(), O_WRONLY | O_CLOEXEC);
  });
  if (file_) ++settings_.memory_files;
  file_works_ = file_ && pwrite(file_.get(), "", 1, static_cast<off_t>(theirs_->sentinel.load(relaxed))) == 1;
  if (!file_works_) close_file();
  return file_works_;
}

void CrossMemory::close_file() noexcept {
  if (file_) --settings_.memory_files;
  file_.reset();
}

// The kernel copies each local segment and each page separately, which could tear the last 8 bytes. So those
// go through one aligned word here.
bool CrossMemory::copy_by_cma(const Work& work) {
  IoVector local;
  std::byte for_sentinel{};
  local.add(&for_sentinel, 1);
  soft::Sink sink;
  alignas(soft::kTailSize) std::array<std::byte, soft::kTailSize> tail;
  if (work.op == Op::read) {
    sink.open(work.segments().data(), work.length);
    sink.describe(local, work.length);
  } else {
    const std::size_t tail_size = std::min(work.length, soft::kTailSize);
    Cursor source(work.segments().data());
    source.describe(local, work.length - tail_size);
    source.gather(tail.data(), tail_size);
    local.add(tail.data(), tail_size);
  }
  const auto call = work.op == Op::read ? process_vm_readv : process_vm_writev;
  const ssize_t moved =
      call(peer_, local.parts.data(), local.count, mine_->vector.data(), mine_->vector.size(), 0);
  if (moved < 0 && errno != EFAULT) give_up_cma(errno, CopyObstacle::refused);
  if (moved - 1 != std::int64_t{work.length}) return false;
  if (work.op == Op::read) sink.filled(work.length);
  return true;
}

void CrossMemory::give_up_cma(int error, CopyObstacle obstacle) {
  log(Level::info, "cross-memory attach to process ", peer_,
      " failed, so data is copied: ", errno_text(error));
  cma_ = false;
  obstacle_ = obstacle;
  mine_->refuses_cma.store(1, relaxed);
}

}  // namespace redat::ia::shm
