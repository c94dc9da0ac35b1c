#include "dat/locks.h"

#include <pthread.h>

#include <memory>

namespace redat::dat {
namespace {

constinit std::mutex tables;
constinit std::recursive_mutex lifecycle;

// fork() does not wait for the lifecycle lock: its holder may want a lock that the provider's own fork
// handler has taken by then. It guards no data, so the child can simply start with a new one.
[[gnu::constructor]] void install_fork_handlers() {
  pthread_atfork([] { tables.lock(); }, [] { tables.unlock(); },
                 [] {
                   tables.unlock();
                   std::construct_at(&lifecycle);
                 });
}

}  // namespace

std::mutex& table_lock() { return tables; }
std::recursive_mutex& lifecycle_lock() { return lifecycle; }

}  // namespace redat::dat
