#include "dapl/runtime/shards.h"

#include <algorithm>

namespace redat::dapl {

void Shards::lock(void (ia::Lock::*lock_one)()) {
  for (;;) {
    const std::size_t count = count_;
    for (std::size_t index = 1; index < count; ++index) (shards_[index].lock.*lock_one)();
    (main().lock.*lock_one)();
    locked_ = std::max<std::size_t>(count, 1);
    all_locked_ = true;
    if (count == count_) return;
    unlock(&ia::Lock::unlock_after_registration);  // a shard was added; this also undoes a plain lock()
  }
}

bool Shards::try_lock_until(ia::Clock::time_point deadline) {
  const auto take = [deadline](Shard& shard) { return shard.lock.lock_at_exit(deadline); };
  const std::size_t count = count_;
  std::size_t taken_so_far = 1;
  while (taken_so_far < count && take(shards_[taken_so_far])) ++taken_so_far;
  if (taken_so_far < count || !take(main())) {
    while (--taken_so_far > 0) shards_[taken_so_far].lock.unlock();
    return false;
  }
  locked_ = taken_so_far;
  if (count == count_) return true;
  unlock();
  return try_lock_until(deadline);
}

void Shards::unlock(void (ia::Lock::*unlock_one)()) {
  all_locked_ = false;
  for (Shard& shard : locked()) (shard.lock.*unlock_one)();
}

void Shards::lock_for_fork() {
  lock();
  for (Shard& shard : locked()) shard.lock.open();
}

// The main shard is released first. Lock::close() waits for a registration that has entered that shard, and
// such a registration goes on to take the main lock.
void Shards::unlock_after_fork() {
  all_locked_ = false;
  for (Shard& shard : std::span(shards_).first(std::max<std::size_t>(count_, 1))) {
    shard.lock.close();
    shard.lock.unlock();
  }
}

void Shards::abandon() {
  for (Shard& shard : shards_) {
    shard.ia = nullptr;
    shard.lock.reset_in_child();
  }
}

void Shards::add(Ia& ia, ia::Engine& engine) {
  Shard& shard = shards_[count_];
  shard.ia = &ia;
  shard.engine = &engine;
  shard.thread = nullptr;
  ++count_;
}

void Shards::close() {
  for (Shard& shard : locked()) shard.ia = nullptr;
}

}  // namespace redat::dapl
