#include "dapl/handle.h"

#include <sys/mman.h>

#include <cerrno>
#include <mutex>

#include "ia/error.h"

namespace redat::dapl {
namespace {

// All under Arena::lock(), which is a leaf.
Slot* slots = nullptr;
std::uint32_t first_free = 0;
std::uint32_t last_free = 0;
std::uint32_t free_count = 0;

}  // namespace

ia::Lock& Arena::lock() {
  static ia::Lock lock;
  return lock;
}

Slot& Arena::allocate(const DAT_PROVIDER& provider, Gate& gate, DAT_HANDLE_TYPE type, Object& object) {
  const std::lock_guard held(lock());
  if (slots == nullptr) {
    void* memory = mmap(nullptr, kSlots * sizeof(Slot), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) ia::fail_errno(errno, "reserve the handle arena");
    madvise(memory, kSlots * sizeof(Slot), MADV_NOHUGEPAGE);
    slots = static_cast<Slot*>(memory);
    base_.store(reinterpret_cast<std::uintptr_t>(memory), std::memory_order_relaxed);
  }

  const std::uintptr_t used = used_bytes_.load(std::memory_order_relaxed) / sizeof(Slot);
  Slot* slot = &slots[used];
  if (free_count > kQuarantine) {
    slot = &slots[first_free];
    first_free = slot->next_free;
    --free_count;
  } else if (used < kSlots) {
    used_bytes_.store((used + 1) * sizeof(Slot), std::memory_order_release);
  } else {
    ia::fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY, "the process has its maximum of DAT objects");
  }
  slot->provider = &provider;
  slot->object = &object;
  slot->type = type;
  slot->gate.store(&gate, std::memory_order_release);
  return *slot;
}

void Arena::release(Slot& slot) noexcept {
  slot.gate.store(nullptr, std::memory_order_relaxed);
  slot.object = nullptr;
  const std::lock_guard held(lock());
  const auto index = static_cast<std::uint32_t>(&slot - slots);
  (free_count++ == 0 ? first_free : slots[last_free].next_free) = index;
  last_free = index;
}

}  // namespace redat::dapl
