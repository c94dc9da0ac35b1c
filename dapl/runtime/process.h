// What the provider keeps for the whole process: the locks of its adapters, and their conduct at fork and
// exit.
#pragma once

#include <mutex>

#include "dapl/runtime/handle.h"

namespace redat::dapl {

// Held while an adapter opens or closes and while names are added or removed. Taken before any shard's.
std::mutex& process_lock();

// Throws if the call comes from one of the application's fork handlers, and cannot be served there.
void check_not_forking(bool registration);

// Under process_lock().
Shards& unused_shards();

}  // namespace redat::dapl
