// The registry's two locks. Both are usable in a forked child, whatever the parent's threads were doing.
#pragma once

#include <mutex>

namespace redat::dat {

// Guards the registry's tables. Never held across a call to a provider or to the dynamic loader.
std::mutex& table_lock();

// Held across dat_provider_init and dat_provider_fini; taken before table_lock(). It is recursive because a
// provider may be layered on another adapter.
std::recursive_mutex& lifecycle_lock();

// A thread may free memory under table_lock(), and the program's free() may wait for an adapter's lock, so
// fork() must take them in that order. Call this once the provider has installed its own fork handlers.
void lock_tables_first_at_fork();

// Makes an object that is never destroyed: programs and providers call in from exit handlers. Call it while
// the library loads, as a function-local static's guard could be left locked by a fork.
template <class T>
T& immortal() {
  return *new T();
}

}  // namespace redat::dat
