#include "dapl/call.h"

#include <dat2/redat.h>

#include <array>
#include <string_view>

#include "dapl/balance.h"
#include "dapl/process.h"
#include "ia/log.h"

namespace redat::dapl {
namespace {
// Small, since it comes out of the static thread-local storage that all late-loaded libraries share.
constinit thread_local std::array<char, 320> reason_text{};
constinit thread_local bool reason_is_new = false;
}  // namespace

const char* last_reason() { return reason_text.data(); }

DAT_RETURN refuse(DAT_RETURN code, const char* reason) noexcept {
  reason_text[std::string_view(reason).copy(reason_text.data(), reason_text.size() - 1)] = '\0';
  reason_is_new = true;
  return code;
}

void log_refusal(const char* call, DAT_RETURN code) noexcept {
  if (!std::exchange(reason_is_new, false) || ia::log_level == ia::Level::off) return;
  const char* type = "an unknown code";
  const char* subtype = "";
  dat_strerror(code, &type, &subtype);
  const bool detailed = DAT_GET_SUBTYPE(code) != DAT_NO_SUBTYPE;
  ia::log(ia::Level::error, call, " failed with ", type, detailed ? ", " : "", detailed ? subtype : "", ": ",
          reason_text.data());
}

DAT_RETURN refuse_current_exception() noexcept {
  try {
    throw;
  } catch (const ia::Error& error) {
    return refuse(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return refuse(ia::failure(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY), REDAT_REASON_NO_MEMORY);
  } catch (const std::exception& error) {
    return refuse(ia::failure(DAT_INTERNAL_ERROR), error.what());
  } catch (...) {
    return refuse(ia::failure(DAT_INTERNAL_ERROR), "an unknown exception");
  }
}

Shard& lock_shard(HandleSlot& slot, bool registration, DAT_RETURN_SUBTYPE subtype) {
  check_not_forking(registration);
  for (;;) {
    Shard* const shard = slot.shard.load(std::memory_order_acquire);
    if (shard == nullptr) invalid_handle(subtype);
    const bool has_rival = !registration && !shard->lock.is_held_in_background();
    registration ? shard->lock.lock_for_registration() : shard->lock.lock();
    const bool moved = slot.shard.load(std::memory_order_relaxed) != shard;
    if (!moved && (!has_rival || shard->ia == nullptr || !note_contention(*slot.object))) return *shard;
    shard->lock.unlock_after_registration();  // which suits either way of locking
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

// A registration may have come in during another thread's handler, whose objects must stay.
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
