// Access to the peer's memory without frames, by cross-memory attach (CMA). It serves a peer that makes no
// calls.
//
// A target that has checked a key exports it: it copies the grant into the shared page. From then on the
// initiator checks its own accesses. This guards against bugs, not malice: CMA reaches the whole process
// anyway.
//
// To call a copy off, the target nulls the first address of the copy's iovec, which lies in the shared page.
// The kernel reads the iovec on entry, and a copy stops at its first fault. So a peer that has not yet
// entered the kernel copies nothing, however long it is descheduled.
#pragma once

#include <sys/types.h>

#include <optional>

#include "ia/os/ptracer.h"
#include "ia/os/sandbox.h"
#include "ia/soft/memory/memory_keys.h"
#include "ia/soft/memory/placement.h"
#include "ia/soft/setup/stream.h"
#include "ia/soft/shm/layout.h"
#include "ia/soft/shm/sentinel.h"
#include "state/detour.h"

namespace redat::ia::shm {

struct Settings {
  std::optional<OptionalCalls> cma;  // empty for never
  bool under_memcheck = false;       // memcheck takes what another process writes for uninitialised
  Sentinel sentinel{};
  Ptracer ptracer{};
  mutable std::atomic<int> memory_files{0};  // that the adapter has open
};

class CrossMemory {
 public:
  explicit CrossMemory(const Settings& settings) : settings_(settings) {}
  ~CrossMemory() { close_file(); }

  // `peer` is 0 if it is outside our pid namespace.
  void attach(Side& mine, Side& theirs, const soft::Stream& stream, pid_t peer);
  void on_hang_up() { hung_up_ = true; }
  // For the operator.
  state::CopyObstacle obstacle() const { return obstacle_; }

  // The target's side. A key is exported only if it could be revoked, which needs the peer's threads to be
  // visible in /proc.
  bool should_export(const soft::Grant& grant);
  void export_key(const soft::Grant& grant);
  // Calls off what the peer may be copying, and returns whether that is known to be over. It does not wait.
  bool revoke_export(std::uint32_t key) noexcept;
  // The bytes that the peer has written and read since the last call.
  std::array<std::uint64_t, 2> take_accesses();

  // The initiator's side. Carries out a write or a read. After a false the request goes as frames, and the
  // target reports any error.
  bool perform(const Work& work);
  // A small write goes through the peer's /proc/PID/mem, in half the time of CMA. That file stays bound to
  // the program that was running at its open, so it needs no sentinel, and no seccomp filter kills for a
  // write. Close it soon, since it outlasts a change of user, and descriptors are scarce.
  bool has_file() const { return static_cast<bool>(file_); }
  void close_file() noexcept;

 private:
  bool peer_uses_cma() const { return cma_ && theirs_->refuses_cma.load(relaxed) == 0; }
  bool peer_is_observable() noexcept;
  bool open_file();
  bool copy_by_cma(const Work& work);
  void give_up_cma(int error, state::CopyObstacle obstacle);

  const Settings& settings_;
  Side* mine_ = nullptr;
  Side* theirs_ = nullptr;
  const soft::Stream* stream_ = nullptr;
  pid_t peer_ = 0;
  Fd file_;
  bool file_works_ = true;
  bool cma_ = false;
  state::CopyObstacle obstacle_ = state::CopyObstacle::none;
  bool hung_up_ = false;
  std::optional<bool> observable_;
  std::array<std::uint64_t, 2> counted_{};
};

}  // namespace redat::ia::shm
