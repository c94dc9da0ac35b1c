#include "dapl/runtime/process.h"

#include <pthread.h>
#include <unistd.h>

#include <deque>

#include "dapl/objects/ia.h"
#include "ia/os/fd.h"
#include "ia/soft/tls/openssl_lock.h"

namespace redat::dapl {
namespace {

// Under process_lock(), and never destroyed.
std::deque<Shards>* adapters = nullptr;
// In a forked child, the adapters before this index are the parent's. Inherited handles still point at them,
// so they are never reused.
std::size_t first_own = 0;

// The pid, while this thread is between before_fork() and an after-fork handler; otherwise 0. Fork handlers
// that were registered earlier, such as an allocator's, run in that span.
constinit thread_local pid_t forking_from = 0;

// Takes every lock, so that the child inherits no half-made descriptor. Calls on LMRs are still admitted,
// since the allocator's fork handler may free an LMR, or wait for a thread that does.
void before_fork() {
  ia::tls::before_fork();
  process_lock().lock();
  for (Shards& shards : *adapters) {
    shards.lock_for_fork();
    if (shards.main().ia != nullptr) shards.main().ia->adapter().before_fork();
  }
  forking_from = getpid();
}

void after_fork() {
  forking_from = 0;
  for (Shards& shards : *adapters) shards.unlock_after_fork();
  process_lock().unlock();
  ia::tls::after_fork();
}

// The parent's objects are left as they are: destroying them here would end the parent's connections.
void after_fork_in_child() {
  forking_from = 0;
  for (Shards& shards : *adapters) {
    if (shards.main().ia != nullptr) shards.main().ia->abandon();
    shards.abandon();
  }
  Arena::recover_in_child();
  first_own = adapters->size();
  ia::close_marked_in_child();
  process_lock().unlock();
  ia::tls::after_fork_in_child();
}

// Each lock is tried for only 200 ms: its holder may be stopped for good, or be this very thread if exit()
// came from a signal handler.
[[gnu::destructor]] void at_exit() {
  const auto soon = [] { return ia::Clock::now() + std::chrono::milliseconds(200); };
  for (const auto deadline = soon(); !process_lock().try_lock(); sched_yield()) {
    if (ia::Clock::now() > deadline) return;
  }
  for (std::size_t index = 0; adapters != nullptr && index < adapters->size(); ++index) {
    Shards& shards = (*adapters)[index];
    if (!shards.try_lock_until(soon())) continue;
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

void check_not_forking(bool registration) {
  if (forking_from == 0) return;
  if (getpid() != forking_from)
    ia::fail(DAT_INVALID_HANDLE, DAT_NO_SUBTYPE, "the handle is the parent process's");
  if (!registration)
    ia::fail(DAT_INVALID_STATE, DAT_NO_SUBTYPE, "it came from a fork handler, where only LMRs can be used");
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
