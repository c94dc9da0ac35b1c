#include "ia/verbs/fork_guard.h"

#include <sys/shm.h>
#include <sys/stat.h>

#include <cstdlib>

#include "ia/os/log.h"
#include "ia/verbs/drivers.h"
#include "ia/verbs/rdma_core.h"

namespace redat::ia::verbs {
namespace {

// How long the background thread goes on after the program has polled or waited.
constexpr auto kUseLasts = std::chrono::milliseconds(50);

}  // namespace

bool fork_is_safe() {
  if (rdma().ibv_is_fork_initialized != nullptr)
    return foreign(rdma().ibv_is_fork_initialized) != IBV_FORK_DISABLED;
  return kernel_is_at_least("5.12") || std::getenv("RDMAV_FORK_SAFE") != nullptr ||
         std::getenv("IBV_FORK_SAFE") != nullptr;
}

ChildWitness::ChildWitness() : id_(shmget(IPC_PRIVATE, 1, S_IRUSR)) {
  if (void* const address = id_ < 0 ? nullptr : shmat(id_, nullptr, SHM_RDONLY);
      address != nullptr && reinterpret_cast<std::intptr_t>(address) != -1) {
    attachment_.reset(address);
  } else {
    log(Level::warning, "verbs: cannot make a System V segment to notice forks by: ", errno_text(errno),
        "; a program that forks needs RDMAV_FORK_SAFE=1");
  }
  if (id_ >= 0) shmctl(id_, IPC_RMID, nullptr);  // it goes with its last attachment
}

void ChildWitness::Detach::operator()(void* address) const noexcept { shmdt(address); }

bool ChildWitness::sees_child() const {
  shmid_ds status{};
  return attachment_ && shmctl(id_, IPC_STAT, &status) == 0 && status.shm_nattch > 1;
}

ForkGuard::ForkGuard(Engine& engine, std::function<bool()> needed)
    : engine_(engine), needed_(std::move(needed)) {
  engine.hold_off_background_while([this] { return holds_off_background(); });
}

// A program that polls or waits stores into the queues itself, and needs the thread for its timers.
bool ForkGuard::holds_off_background() {
  if (!child_shares_queues()) {
    reset();
    return false;
  }
  const bool polled = std::exchange(turns_, engine_.turns()) != engine_.turns();
  const Clock::time_point now = Clock::now();
  if ((std::exchange(watching_, true) && polled) || engine_.has_sleeping_waiter())
    in_use_until_ = now + kUseLasts;
  return now >= in_use_until_ && !lifted_ && !needed_();
}

}  // namespace redat::ia::verbs
