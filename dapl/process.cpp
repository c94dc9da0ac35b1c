#include "dapl/process.h"

#include <pthread.h>

#include <deque>

#include "dapl/ia.h"
#include "ia/fd.h"

namespace redat::dapl {
namespace {

// Under process_lock(), and never destroyed.
std::deque<Gate>* gates = nullptr;
// In a forked child, the gates before this one are the parent's. Its handles still point at them.
std::size_t first_own_gate = 0;

// With every lock held no descriptor is half made, and the child inherits none that is locked for good.
void before_fork() {
  process_lock().lock();
  for (Gate& gate : *gates) gate.lock.lock();
  Arena::lock().lock();
}

void after_fork() {
  Arena::lock().unlock();
  for (Gate& gate : *gates) gate.lock.unlock();
  process_lock().unlock();
}

// The parent's objects are left as they are: destroying them here would end the parent's connections.
void after_fork_in_child() {
  for (Gate& gate : *gates) {
    if (gate.ia != nullptr) std::exchange(gate.ia, nullptr)->abandon();
    gate.lock.forget_waiters();
  }
  first_own_gate = gates->size();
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
  for (std::size_t index = 0; gates != nullptr && index < gates->size(); ++index) {
    Gate& gate = (*gates)[index];
    if (!lock_soon(gate.lock)) continue;
    if (gate.ia != nullptr) gate.ia->before_exit();
    gate.lock.unlock();
  }
  process_lock().unlock();
}

}  // namespace

std::mutex& process_lock() {
  static constinit std::mutex lock;
  return lock;
}

Gate& unused_gate() {
  if (gates == nullptr) {
    gates = new std::deque<Gate>;
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
  }
  for (std::size_t index = first_own_gate; index < gates->size(); ++index) {
    if (!(*gates)[index].taken) return (*gates)[index];
  }
  return gates->emplace_back();
}

}  // namespace redat::dapl
