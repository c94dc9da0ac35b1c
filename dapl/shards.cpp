#include "dapl/shards.h"

#include <algorithm>

namespace redat::dapl {

void Shards::lock(void (ia::Lock::*lock_main)()) {
  for (;;) {
    const std::size_t count = count_;
    for (std::size_t index = 1; index < count; ++index) shards_[index].lock.lock();
    (main().lock.*lock_main)();
    locked_ = std::max<std::size_t>(count, 1);
    if (count == count_) return;
    unlock(&ia::Lock::unlock_after_registration);  // which suits either way of locking
  }
}

bool Shards::try_lock() {
  const std::size_t count = count_;
  std::size_t taken_so_far = 1;
  while (taken_so_far < count && shards_[taken_so_far].lock.try_lock()) ++taken_so_far;
  if (taken_so_far < count || !main().lock.try_lock()) {
    unlock_others(taken_so_far);
    return false;
  }
  locked_ = taken_so_far;
  if (count == count_) return true;
  unlock();
  return false;
}

void Shards::unlock(void (ia::Lock::*unlock_main)()) {
  const std::size_t count = locked_;
  (main().lock.*unlock_main)();
  unlock_others(count);
}

void Shards::unlock_others(std::size_t count) {
  for (std::size_t index = 1; index < count; ++index) shards_[index].lock.unlock();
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
