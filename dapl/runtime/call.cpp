#include "dapl/runtime/call.h"

#include "dapl/runtime/balance.h"
#include "dapl/runtime/process.h"

namespace redat::dapl {

// A thread may become the lock's owner only while callers poll. Otherwise the background thread would have to
// revoke the ownership for each message.
[[gnu::noinline]] void unlock_after_data_path(Shard& shard) noexcept {
  shard.engine->polling() ? shard.lock.unlock_or_own() : shard.lock.unlock();
}

[[gnu::noinline]] void offer_core(DAT_HANDLE handle) noexcept {
  if (ia::Yield::offer_core()) return;
  const ia::Uncancellable held;
  try {
    const LockedInShard<Object> object(handle, {}, DAT_INVALID_HANDLE1);
    object.ia().nap(*object->shard().engine);
  } catch (const std::exception&) {
    // The object has been freed, which the caller's next poll will report.
  }
}

Shard& lock_shard(HandleSlot& slot, bool registration, DAT_RETURN_SUBTYPE subtype) {
  check_not_forking(registration);
  for (;;) {
    Shard* const shard = slot.shard.load(std::memory_order_acquire);
    if (shard == nullptr) invalid_handle(subtype);
    const bool has_rival = !registration && shard->lock.is_held_by_rival();
    registration ? shard->lock.lock_for_registration() : shard->lock.lock();
    const bool moved = slot.shard.load(std::memory_order_relaxed) != shard;
    if (!moved && (!has_rival || shard->ia == nullptr || !note_contention(*slot.object))) return *shard;
    shard->lock.unlock_after_registration();  // also right after a plain lock()
    if (!moved) move_away_from_rivals(&slot);
  }
}

Shard& lock_adapter(HandleSlot& slot, bool registration, DAT_RETURN_SUBTYPE subtype) {
  check_not_forking(registration);
  const Shard* const before = slot.shard.load(std::memory_order_acquire);
  if (before == nullptr) invalid_handle(subtype);
  Shards& shards = *before->all;
  shards.lock(registration ? &ia::Lock::lock_for_registration : &ia::Lock::lock);
  Shard* const shard = slot.shard.load(std::memory_order_relaxed);
  if (shard != nullptr && shard->all == &shards) return *shard;
  unlock_adapter(shards, registration);
  invalid_handle(subtype);
}

// Also destroys retired objects, except after a registration. That may have entered during another thread's
// ForeignCall, whose handler can still be using them.
void unlock_adapter(Shards& shards, bool registration) noexcept {
  if (registration) return shards.unlock(&ia::Lock::unlock_after_registration);
  if (shards.main().ia != nullptr) shards.main().ia->destroy_retired();
  shards.unlock();
}

void invalid_handle(DAT_RETURN_SUBTYPE subtype) {
  ia::fail(DAT_INVALID_HANDLE, subtype, "a handle is null, freed, of the wrong kind or of another adapter");
}

void require_capability(bool present, const char* what) {
  if (!present) ia::fail(DAT_MODEL_NOT_SUPPORTED, DAT_NO_SUBTYPE, std::string("the device lacks ") + what);
}

void invalid_argument(int position, const char* reason) {
  ia::fail(DAT_INVALID_PARAMETER, static_cast<DAT_RETURN_SUBTYPE>(DAT_INVALID_ARG1 + position - 1),
           "argument " + std::to_string(position) + ": " + reason);
}

}  // namespace redat::dapl
