// The entry points that post and poll. They take one shard's lock, and the way to a free lock saves no
// register.
#pragma once

#include <mutex>

#include "dapl/call.h"

namespace redat::dapl {

inline void do_nothing(DAT_RETURN /*result*/) {}

template <auto Function, CallName Name, auto Unlocked>
struct DataPathEntry;

template <typename T, typename... Arguments, DAT_RETURN (*Function)(T&, Arguments...), CallName Name,
          auto Unlocked>
struct DataPathEntry<Function, Name, Unlocked> {
  // As in Entry::call, the frame has no destructor and no handler.
  static DAT_RETURN call(DAT_HANDLE handle, Arguments... arguments) {
    if (ia::CancelType::may_be_asynchronous()) [[unlikely]] {
      return patiently(handle, arguments...);
    }
    if (!Arena::in_first_chunk(handle)) [[unlikely]] {
      return beyond_first_chunk(handle, arguments...);
    }
    return on_slot(handle, arguments...);
  }

 private:
  [[gnu::noinline]] static DAT_RETURN beyond_first_chunk(DAT_HANDLE handle, Arguments... arguments) {
    return Arena::is_slot(handle) ? on_slot(handle, arguments...) : patiently(handle, arguments...);
  }

  [[gnu::always_inline]] static DAT_RETURN on_slot(DAT_HANDLE handle, Arguments... arguments) {
    const HandleSlot& slot = *static_cast<HandleSlot*>(handle);
    Shard* const shard = slot.shard.load(std::memory_order_acquire);
    if (shard == nullptr || !shard->lock.try_lock()) [[unlikely]] {
      return patiently(handle, arguments...);
    }
    if (slot.shard.load(std::memory_order_relaxed) != shard || shard->ia == nullptr || slot.type != T::kType)
        [[unlikely]] {
      return unlock_and_retry(handle, arguments...);
    }
    return locked(*static_cast<T*>(slot.object), arguments...);
  }

  [[gnu::noinline, gnu::flatten]] static DAT_RETURN locked(T& object, Arguments... arguments) {
    const DAT_RETURN result = reporting<Name>([&] {
      const std::lock_guard held(ia::Lock::held(), std::adopt_lock);
      return Function(object, arguments...);
    });
    Unlocked(result);
    return result;
  }

  static DAT_RETURN lock_and_run(DAT_HANDLE handle, Arguments... arguments) {
    const DAT_RETURN result = Function(*LockedInShard<T>(handle), arguments...);
    Unlocked(result);
    return result;
  }

  [[gnu::noinline]] static DAT_RETURN patiently(DAT_HANDLE handle, Arguments... arguments) {
    return waiting_entry<lock_and_run, Name>(handle, arguments...);
  }

  [[gnu::noinline]] static DAT_RETURN unlock_and_retry(DAT_HANDLE handle, Arguments... arguments) {
    ia::Lock::held().unlock();
    return patiently(handle, arguments...);
  }
};

// `Function` takes the object that the first argument names. It sees to cancellation points itself.
template <auto Function, CallName Name, auto Unlocked = do_nothing>
inline constexpr auto data_path_entry = DataPathEntry<Function, Name, Unlocked>::call;

}  // namespace redat::dapl
