// Access to the peer's memory without frames: by cross-memory attach (CMA), or through pages that both map.
//
// A target that has checked a key exports it: it copies the grant into the shared page. From then on the
// initiator checks its own accesses. This guards against bugs, not malice: CMA reaches the whole process
// anyway.
//
// To call a copy off, its target spoils the copy's first address, which lies in the shared page. A copy stops
// at its first fault, so a peer that is not in the kernel then copies nothing, however long it stays away.
#pragma once

#include <sys/types.h>

#include <optional>
#include <unordered_set>

#include "ia/emulation/keys.h"
#include "ia/emulation/placement.h"
#include "ia/emulation/stream.h"
#include "ia/ptracer.h"
#include "ia/sandbox.h"
#include "ia/shm/layout.h"
#include "ia/shm/sentinel.h"

namespace redat::ia::shm {

struct Settings {
  std::optional<OptionalCalls> cma;  // empty for never
  bool under_memcheck = false;       // which takes what another process writes for uninitialised
  bool shared_stores = false;        // peers may copy by themselves into our SHARED_VIRTUAL memory
  Sentinel sentinel{};
  Ptracer ptracer{};
};

class Direct {
 public:
  Direct(const emulation::Keys& keys, const Settings& settings) : keys_(keys), settings_(settings) {}

  // `peer` is 0 if it is outside our pid namespace.
  void attach(Side& mine, Side& theirs, const emulation::Stream& stream, pid_t peer);
  void on_hang_up() { hung_up_ = true; }

  // The target's side. It exports only what it can take back.
  bool should_export(const emulation::Grant& grant);
  void export_key(const emulation::Grant& grant);
  // Each calls off what the peer may be copying, and returns whether that is known to be over. None waits.
  bool revoke_export(std::uint32_t key) noexcept;
  bool cancel_fetch() noexcept;  // only once `closed` is set
  bool cancel_split() noexcept;

  bool is_exported(std::uint32_t key) const {
    return theirs_->exported_keys[key % kExportedKeys].key.load(std::memory_order_relaxed) == key;
  }
  // Whether the key's memory may be mapped here too.
  bool is_mapped(std::uint32_t key) const {
    return theirs_->exported_keys[key % kExportedKeys].inode.load(std::memory_order_relaxed) != 0;
  }
  // Carries out a write or a read, or returns false so that it goes as frames, whose target judges it.
  // `by_cma`: a system call is worth it if the memory is not shared.
  bool perform(const Work& work, bool by_cma);

  bool peer_fetches() const { return cma_ && theirs_->refuses_cma.load(std::memory_order_relaxed) == 0; }
  // Whether a copy of that size repays the check for a filter that comes before it, while the peer polls.
  bool repays_check(std::uint32_t size) const {
    return size >= 512 << 10 || !settings_.cma || !settings_.cma->slow_to_ask();
  }
  bool should_split(const emulation::Sink& sink, std::uint32_t size);
  // Reads a payload out of the peer. After a fault, both sides stop using CMA. `shared`: the peer is invited
  // to write half of it; while that is pending, split_outcome() tells the rest.
  emulation::Fetch fetch(emulation::Sink& sink, std::uint64_t address, std::uint32_t size, bool shared);
  bool split_pending() const { return split_pending_; }
  emulation::Fetch split_outcome();
  // Writes the half that the peer has offered. False if the offer has gone.
  bool write_half();

 private:
  // `local` starts with the spare byte.
  bool read_peer(const emulation::IoVector& local, const iovec& remote);
  emulation::Fetch read_with_help(emulation::IoVector& local, const iovec& remote);
  bool allows_stores(const emulation::Grant& grant) const;
  bool peer_is_observable() noexcept;
  bool copy_is_over() noexcept;
  bool peer_has_gone() const noexcept;
  bool prepare_cma();
  iovec peers_sentinel() const;
  bool copy_by_cma(const Work& work);
  void give_up_cma(int error);

  const emulation::Keys& keys_;
  const Settings& settings_;
  Side* mine_ = nullptr;
  Side* theirs_ = nullptr;
  const emulation::Stream* stream_ = nullptr;
  pid_t peer_ = 0;
  bool cma_ = false;
  bool hung_up_ = false;
  bool split_pending_ = false;
  bool own_half_read_ = false;
  std::optional<bool> observable_;
  std::byte spare_{};                              // what is copied to or from the peer's sentinel
  std::unordered_set<std::uint32_t> stored_keys_;  // exported for plain copies, which cannot be called off
};

}  // namespace redat::ia::shm
