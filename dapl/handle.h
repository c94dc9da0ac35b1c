// Handles. Each is the address of a slot in an arena that lasts for the process, so any value can be checked
// without touching freed memory.
#pragma once

#include <dat2/udat.h>

#include <dat2/dat_registry.h>

#include <atomic>
#include <cstdint>

#include "ia/lock.h"

namespace redat::dapl {

class Ia;
class Object;

// An adapter's lock. It is recycled but never freed, so a caller may take it while the adapter is closing.
struct alignas(64) Gate {
  ia::Lock lock;
  Ia* ia = nullptr;    // under the lock; null when closed, and in a forked child
  bool taken = false;  // under process_lock()
};

struct Slot {
  const DAT_PROVIDER* provider;  // the registry reads this word
  std::atomic<Gate*> gate;       // null while the slot is free
  Object* object;                // this and the type are under the gate's lock
  DAT_HANDLE_TYPE type;
  std::uint32_t next_free;
};

class Arena {
 public:
  static constexpr std::uint32_t kSlots = 1U << 22;
  // A freed slot waits behind this many others before it is used again.
  static constexpr std::uint32_t kQuarantine = 1U << 16;
  static constexpr DAT_COUNT kMostObjects = kSlots - kQuarantine - 1;

  // Both under the gate's lock.
  static Slot& allocate(const DAT_PROVIDER& provider, Gate& gate, DAT_HANDLE_TYPE type, Object& object);
  static void release(Slot& slot) noexcept;

  // Null unless the value is the address of a slot.
  static Slot* slot(DAT_HANDLE handle) {
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(handle) - base_.load(std::memory_order_relaxed);
    const bool inside = offset < used_bytes_.load(std::memory_order_acquire) && offset % sizeof(Slot) == 0;
    return inside ? static_cast<Slot*>(handle) : nullptr;
  }

  // Held across a fork.
  static ia::Lock& lock();

 private:
  static inline std::atomic<std::uintptr_t> base_{0};
  static inline std::atomic<std::uintptr_t> used_bytes_{0};
};

}  // namespace redat::dapl
