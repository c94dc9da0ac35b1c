// What the provider keeps for the whole process: the gates of its adapters, and their conduct at fork and
// exit.
#pragma once

#include <mutex>

#include "dapl/handle.h"

namespace redat::dapl {

// Held while an adapter opens or closes and while names are added or removed. Taken before any gate.
std::mutex& process_lock();

// Under process_lock().
Gate& unused_gate();

}  // namespace redat::dapl
