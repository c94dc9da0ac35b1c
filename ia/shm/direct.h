// Access to the peer's memory without frames: by cross-memory attach (CMA), or through pages that both map.
//
// A target that has checked a key lends it: it copies the grant into the shared page. From then on the
// initiator checks its own accesses. This guards against bugs, not malice: CMA reaches the whole process
// anyway.
#pragma once

#include <sys/types.h>

#include "ia/emulation/keys.h"
#include "ia/emulation/placement.h"
#include "ia/shm/layout.h"

namespace redat::ia::shm {

class Direct {
 public:
  explicit Direct(const emulation::Keys& keys) : keys_(keys) {}

  // `peer` is 0 if it is outside our pid namespace.
  void attach(Side& mine, Side& theirs, int socket, pid_t peer, bool allow_cma);

  // The target's side. Once recall() returns, the peer makes no further access with the key; 0 means any key.
  void lend(const emulation::Grant& grant);
  void recall(std::uint32_t key) noexcept;

  bool is_lent(std::uint32_t key) const {
    return theirs_->loans[key % kLoans].key.load(std::memory_order_relaxed) == key;
  }
  // Carries out a write or a read, or returns false so that it goes as frames, whose target judges it.
  // `by_cma`: a system call is worth it if the memory is not shared.
  bool perform(const Work& work, bool by_cma);

  bool peer_pulls() const { return cma_ && theirs_->refuses_cma.load(std::memory_order_relaxed) == 0; }
  // Reads a payload out of the peer. After a failure, both sides stop using CMA.
  bool pull(emulation::Sink& sink, std::uint64_t address, std::uint32_t size);
  // Writes the share that the peer has offered. False if the offer has gone.
  bool take_share();

 private:
  bool read_peer(const emulation::IoVector& local, const iovec& remote);
  bool read_with_help(emulation::IoVector& local, const iovec& remote);
  bool share_was_written();
  bool peer_is_there();
  bool copy_by_cma(const Work& work);
  void give_up_cma(int error);

  const emulation::Keys& keys_;
  Side* mine_ = nullptr;
  Side* theirs_ = nullptr;
  int socket_ = -1;
  pid_t peer_ = 0;
  bool cma_ = false;
  timespec seen_at_{};
};

}  // namespace redat::ia::shm
