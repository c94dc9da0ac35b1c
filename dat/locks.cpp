#include "dat/locks.h"

#include <pthread.h>

#include <atomic>
#include <memory>

namespace redat::dat {
namespace {

constinit std::mutex tables;
constinit std::recursive_mutex lifecycle;
constinit std::atomic<pthread_t> forking_thread{};  // it holds `tables`
constinit std::atomic<bool> reinstalled = false;

// These may be installed twice, and then run twice.
void before_fork() {
  if (forking_thread == pthread_self()) return;
  tables.lock();
  forking_thread = pthread_self();
}

void after_fork() {
  if (forking_thread != pthread_self()) return;
  forking_thread = pthread_t{};
  tables.unlock();
}

// fork() does not wait for the lifecycle lock: its holder may want a lock that the provider's own fork
// handler has taken by then. It guards no data, so the child can simply start with a new one.
[[gnu::constructor]] void install_fork_handlers() {
  pthread_atfork(before_fork, after_fork, [] {
    after_fork();
    std::construct_at(&lifecycle);
  });
}

}  // namespace

// The handler that was installed last runs first.
void lock_tables_first_at_fork() {
  if (!reinstalled.exchange(true)) pthread_atfork(before_fork, after_fork, after_fork);
}

std::mutex& table_lock() { return tables; }
std::recursive_mutex& lifecycle_lock() { return lifecycle; }

}  // namespace redat::dat
