// Before Linux 5.12, a forked child shares the pages of the device's queues until it ends or calls exec. A
// store then gives the parent a new page, and the device keeps the old one. Posting, polling and arming all
// store, so for that time the background thread works only when the program depends on it.
//
// ibv_fork_init would protect the queues, but also take every registered page away from the child.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "ia/progress/engine.h"

namespace redat::ia::verbs {

// Whether the kernel or libibverbs keeps a child from sharing the queues.
bool fork_is_safe();

// A System V segment, whose count of attachments tells how many processes have this one's mappings. Unlike a
// pipe, it also sees a child that closes its descriptors or was made without the fork handlers.
class ChildWitness {
 public:
  // If there is no segment to be had, this warns and sees no child.
  ChildWitness();
  bool sees_child() const;

 private:
  struct Detach {
    void operator()(void* address) const noexcept;
  };

  int id_;
  std::unique_ptr<void, Detach> attachment_;
};

class ForkGuard {
 public:
  // `needed` says whether the program depends on the background thread though it makes no call.
  ForkGuard(Engine& engine, std::function<bool()> needed);
  ForkGuard(const ForkGuard&) = delete;
  ~ForkGuard() { engine_.hold_off_background_while({}); }

  bool child_shares_queues() const { return witness_.sees_child(); }

  // What the program did before a fork says nothing of what it does after.
  void reset() {
    watching_ = lifted_ = false;
    in_use_until_ = {};
  }
  // Lets the background thread run until the next fork.
  void lift() { lifted_ = true; }
  // Only its owner may read a segment's count.
  void on_user_changed() { witness_ = {}; }

 private:
  bool holds_off_background();

  Engine& engine_;
  std::function<bool()> needed_;
  ChildWitness witness_;
  bool watching_ = false;  // turns_ was read while the child was there
  bool lifted_ = false;
  std::uint64_t turns_ = 0;
  Clock::time_point in_use_until_;
};

}  // namespace redat::ia::verbs
