#include "dapl/process.h"

#include <pthread.h>

#include <deque>

#include "dapl/ia.h"
#include "ia/fd.h"

namespace redat::dapl {
namespace {

// Under process_lock(), and never destroyed.
std::deque<Shards>* adapters = nullptr;
// In a forked child, those before this one are the parent's. Its handles still point at them.
std::size_t first_own = 0;

// With every lock held no descriptor is half made, and the child inherits none that is locked for good.
void before_fork() {
  process_lock().lock();
  for (Shards& shards : *adapters) shards.lock();
  Arena::lock().lock();
}

void after_fork() {
  Arena::lock().unlock();
  for (Shards& shards : *adapters) shards.unlock();
  process_lock().unlock();
}

// The parent's objects are left as they are: destroying them here would end the parent's connections.
void after_fork_in_child() {
  for (Shards& shards : *adapters) {
    if (shards.main().ia != nullptr) shards.main().ia->abandon();
    shards.close();
    for (Shard& shard : shards.locked()) shard.lock.forget_sleepers();
  }
  first_own = adapters->size();
  ia::close_marked_in_child();
  after_fork();
}

// A thread may be stopped for good inside a call, or exit() may come from a signal handler.
bool lock_soon(auto& lock) {
  const auto deadline = ia::Clock::now() + std::chrono::milliseconds(200);
  while (!lock.try_lock()) {
    if (ia::Clock::now() > deadline) return false;
    sched_yield();
  }
  return true;
}

[[gnu::destructor]] void at_exit() {
  if (!lock_soon(process_lock())) return;
  for (std::size_t index = 0; adapters != nullptr && index < adapters->size(); ++index) {
    Shards& shards = (*adapters)[index];
    if (!lock_soon(shards)) continue;
    if (shards.main().ia != nullptr) shards.main().ia->before_exit();
    shards.unlock();
  }
  process_lock().unlock();
}

}  // namespace

std::mutex& process_lock() {
  static constinit std::mutex lock;
  return lock;
}

Shards& unused_shards() {
  if (adapters == nullptr) {
    adapters = new std::deque<Shards>;
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
  }
  for (std::size_t index = first_own; index < adapters->size(); ++index) {
    if (!(*adapters)[index].taken) return (*adapters)[index];
  }
  return adapters->emplace_back();
}

}  // namespace redat::dapl
