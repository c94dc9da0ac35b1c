#include "dapl/runtime/handle.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <mutex>
#include <span>

#include "ia/os/error.h"

namespace redat::dapl {
namespace {

constinit std::mutex arena_lock;  // guards the variables below; no other lock is taken under it
std::size_t chunk_count = 0;
std::size_t slot_count = 0;
std::span<HandleSlot> never_used;
HandleSlot* first_free = nullptr;
HandleSlot* last_free = nullptr;
std::uint32_t free_count = 0;

}  // namespace

// If another thread held the lock at the fork, the free list may be half updated. The child then abandons the
// spare slots.
void Arena::recover_in_child() noexcept {
  if (arena_lock.try_lock()) return arena_lock.unlock();
  std::construct_at(&arena_lock);
  never_used = {};
  free_count = 0;
}

void Arena::add_chunk() {
  if (chunk_count == chunks_.size())
    ia::fail(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY, "the process has its maximum of DAT objects");
  const std::size_t count = std::min(std::size_t{4096} << 2 * chunk_count, kSlots - slot_count);
  void* const memory =
      mmap(nullptr, count * sizeof(HandleSlot), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) ia::fail_errno(errno, "make room for handles");
  Chunk& chunk = chunks_[chunk_count++];
  chunk.start.store(reinterpret_cast<std::uintptr_t>(memory), std::memory_order_relaxed);
  chunk.slots.store(count, std::memory_order_release);
  never_used = {static_cast<HandleSlot*>(memory), count};
  slot_count += count;
}

HandleSlot& Arena::allocate(const DAT_PROVIDER& provider, Shard& shard, DAT_HANDLE_TYPE type,
                            Object& object) {
  const std::lock_guard held(arena_lock);
  HandleSlot* slot = first_free;
  if (free_count > kQuarantine) {
    first_free = slot->next_free;
    --free_count;
  } else {
    if (never_used.empty()) add_chunk();
    slot = &never_used.front();
    never_used = never_used.subspan(1);
  }
  slot->provider = &provider;
  slot->object = &object;
  slot->type = type;
  slot->shard.store(&shard, std::memory_order_release);
  return *slot;
}

void Arena::release(HandleSlot& slot) noexcept {
  slot.shard.store(nullptr, std::memory_order_relaxed);
  const std::lock_guard held(arena_lock);
  (free_count++ == 0 ? first_free : last_free->next_free) = &slot;
  last_free = &slot;
}

}  // namespace redat::dapl
