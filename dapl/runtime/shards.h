// An adapter's locks. Posting, polling and waiting hold the lock of one shard, and every other call holds
// them all. The main shard's lock comes last, so any shard's holder may take it for what they all share.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "ia/progress/lock.h"

namespace redat::ia {
class Engine;
}

namespace redat::dapl {

class Ia;
class Shards;

struct alignas(64) Shard {
  ia::Lock lock;
  Ia* ia = nullptr;  // under the lock; null once the adapter is closing, and in a forked child
  ia::Engine* engine = nullptr;
  Shards* all = nullptr;
  std::size_t endpoints = 0;
  const void* thread = nullptr;  // identifies the thread for which objects were last moved here
};

// Recycled but never freed, so a caller may take a lock while the adapter is closing.
class Shards {
 public:
  Shards() {
    for (Shard& shard : shards_) shard.all = this;
  }

  // The first shard, and the only one until threads contend.
  Shard& main() { return shards_.front(); }

  void lock() { lock(&ia::Lock::lock); }
  void unlock() { unlock(&ia::Lock::unlock); }
  bool try_lock_until(ia::Clock::time_point deadline);  // at exit
  void lock(void (ia::Lock::*lock_one)());
  void unlock(void (ia::Lock::*unlock_one)());

  // Between these two, the locks admit only calls on LMRs. A forked child calls abandon() in place of the
  // unlock.
  void lock_for_fork();
  void unlock_after_fork();
  void abandon();

  // For a holder of the main lock: whether it holds the others too.
  bool all_locked() const { return all_locked_; }

  // The rest need them all locked.
  std::span<Shard> locked() { return std::span(shards_).first(locked_); }
  bool full() const { return count_ == shards_.size(); }
  // The lock of the shard that add() will make.
  ia::Lock& next_lock() { return shards_[count_].lock; }
  // Adds a shard. It is not locked, and so not in locked(), until the next lock().
  void add(Ia& ia, ia::Engine& engine);
  // Turns away every call from now on.
  void close();
  // For the next adapter, whose first add() makes the main shard.
  void reset() { count_ = 0; }

  bool taken = false;  // under process_lock()

 private:
  std::array<Shard, 16> shards_;
  std::atomic<std::size_t> count_ = 0;  // written under the main lock
  std::size_t locked_ = 0;
  bool all_locked_ = false;
};

}  // namespace redat::dapl
