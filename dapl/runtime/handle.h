// Handles. Each is the address of a slot in an arena that lasts for the process, so any value can be checked
// without touching freed memory.
#pragma once

#include <dat2/udat.h>

#include <dat2/dat_registry.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "dapl/runtime/shards.h"

namespace redat::dapl {

class Object;

struct HandleSlot {
  const DAT_PROVIDER* provider;  // the registry reads this word
  std::atomic<Shard*> shard;     // null while the slot is free
  union {
    Object* object;  // this and the type are under the shard's lock
    HandleSlot* next_free;
  };
  DAT_HANDLE_TYPE type;
};

// The slots of all handles. It grows by chunks, because reserving it whole would count against ulimit -v and
// mlockall.
class Arena {
 public:
  static constexpr std::uint32_t kSlots = 1U << 22;
  // A freed slot waits behind this many others before it is used again.
  static constexpr std::uint32_t kQuarantine = 1U << 16;
  static constexpr DAT_COUNT kMostObjects = kSlots - kQuarantine - 1;

  // Both under the shard's lock.
  static HandleSlot& allocate(const DAT_PROVIDER& provider, Shard& shard, DAT_HANDLE_TYPE type,
                              Object& object);
  static void release(HandleSlot& slot) noexcept;

  static bool in_first_chunk(DAT_HANDLE handle) { return holds(chunks_.front(), handle); }
  static bool is_slot(DAT_HANDLE handle) { return in_first_chunk(handle) || in_later_chunk(handle); }
  // Null unless the value is the address of a slot.
  static HandleSlot* slot(DAT_HANDLE handle) {
    return is_slot(handle) ? static_cast<HandleSlot*>(handle) : nullptr;
  }

  static void recover_in_child() noexcept;

 private:
  struct Chunk {
    std::atomic<std::uintptr_t> start;
    std::atomic<std::size_t> slots;  // stored after `start`, with release, so a reader needs no lock
  };

  // One comparison checks both range and alignment: the rotation turns a misaligned offset into a huge index.
  static bool holds(const Chunk& chunk, DAT_HANDLE handle) {
    static_assert(std::has_single_bit(sizeof(HandleSlot)));
    const std::size_t slots = chunk.slots.load(std::memory_order_acquire);
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(handle) - chunk.start.load(std::memory_order_relaxed);
    if (std::rotr(offset, std::countr_zero(sizeof(HandleSlot))) < slots) [[likely]] {
      return true;
    }
    return false;
  }
  static bool in_later_chunk(DAT_HANDLE handle) {
    return std::any_of(chunks_.begin() + 1, chunks_.end(),
                       [handle](const Chunk& chunk) { return holds(chunk, handle); });
  }
  static void add_chunk();

  static inline std::array<Chunk, 6> chunks_;
};

}  // namespace redat::dapl
