// The entry points that post and poll. They take only one shard's lock. The path of that lock's owner (see
// ia::Lock) is written so that the compiler saves no register: every other case is a tail call of a noinline
// function.
#pragma once

#include "dapl/runtime/call.h"

namespace redat::dapl {

template <auto Function, CallName Name, bool Polls, auto Short, auto Finish>
struct DataPathEntry;

template <typename T, typename... Arguments, DAT_RETURN (*Function)(T&, Arguments...), CallName Name,
          bool Polls, auto Short, auto Finish>
struct DataPathEntry<Function, Name, Polls, Short, Finish> {
  // As in EntryPoint::call, this frame has no destructor and no handler, so that an asynchronous cancellation
  // can unwind it.
  [[gnu::flatten]] static DAT_RETURN call(DAT_HANDLE handle, Arguments... arguments) {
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

  // Enters the lock as its owner, and tries the short path. The slot need not be read again after enter(): it
  // changes only under its shard's lock, and any other thread that took that would have revoked the
  // ownership.
  [[gnu::always_inline]] static DAT_RETURN on_slot(DAT_HANDLE handle, Arguments... arguments) {
    const HandleSlot& slot = *static_cast<HandleSlot*>(handle);
    Shard* const shard = slot.shard.load(std::memory_order_acquire);
    ia::ThreadRecord* const self = ia::ThreadRecord::peek();
    if (shard == nullptr || !shard->lock.enter(self)) [[unlikely]] {
      return as_one_of_many(handle, arguments...);
    }
    if (slot.type != T::kType) [[unlikely]] {
      ia::Lock::leave(*self);
      return patiently(handle, arguments...);
    }
    T& object = *static_cast<T*>(slot.object);
    if constexpr (Short != nullptr) {
      if (const auto [taken, rest] = (object.*Short)(arguments...); taken) [[likely]] {
        if (rest != nullptr) return finish(object, rest);
        ia::Lock::leave(*ia::ThreadRecord::peek());  // keeping `self` would cost a saved register
        return DAT_SUCCESS;
      }
    }
    return locked(object, arguments...);
  }

  // For a thread that does not own the lock: takes it as an ordinary mutex, if that needs no wait.
  [[gnu::noinline]] static DAT_RETURN as_one_of_many(DAT_HANDLE handle, Arguments... arguments) {
    HandleSlot& slot = *static_cast<HandleSlot*>(handle);
    Shard* const shard = try_lock_shard(slot);
    if (shard != nullptr && shard->ia != nullptr && slot.type == T::kType) [[likely]] {
      return locked(*static_cast<T*>(slot.object), arguments...);
    }
    if (shard != nullptr) shard->lock.unlock();
    return patiently(handle, arguments...);
  }

  // The short path's second step, run as the lock's owner. With no destructor to run, it saves only the
  // registers that `Finish` needs.
  [[gnu::noinline, gnu::flatten]] static DAT_RETURN finish(T& object, auto* rest) {
    DAT_RETURN result = DAT_SUCCESS;
    try {
      result = (object.*Finish)(rest);
    } catch (...) {
      return leave_at_length(object, refuse_current_exception());
    }
    ia::ThreadRecord& self = *ia::ThreadRecord::peek();
    if (!ia::Lock::is_inside(self) || (Polls && result != DAT_SUCCESS && ia::Yield::is_due())) [[unlikely]] {
      return leave_at_length(object, result);
    }
    ia::Lock::leave(self);
    return result;
  }

  // The slow way out of finish(): the step has failed, has given up the lock's ownership, or must yield the
  // core.
  [[gnu::noinline]] static DAT_RETURN leave_at_length(T& object, DAT_RETURN result) noexcept {
    const DAT_HANDLE handle = object.handle();
    if (!ia::Lock::leave()) unlock_after_data_path(object.shard());
    if ((result & DAT_CLASS_ERROR) != 0) log_refusal(Name.text, result);
    return unlocked(handle, result);
  }

  // The general path, entered with the lock held in either way. It unlocks.
  [[gnu::noinline, gnu::flatten]] static DAT_RETURN locked(T& object, Arguments... arguments) {
    struct Leave {
      ~Leave() {
        if (!ia::Lock::leave()) [[unlikely]] {
          unlock_after_data_path(object.shard());
        }
      }
      T& object;
    };
    const DAT_HANDLE handle = object.handle();
    return unlocked(handle, reporting<Name>([&] {
                      const Leave leave{object};
                      return Function(object, arguments...);
                    }));
  }

  static DAT_RETURN unlocked(DAT_HANDLE handle, DAT_RETURN result) {
    if (Polls && result != DAT_SUCCESS && ia::Yield::is_due()) [[unlikely]] {
      offer_core(handle);
    }
    return result;
  }

  static DAT_RETURN lock_and_run(DAT_HANDLE handle, Arguments... arguments) {
    const DAT_RETURN result = Function(*LockedInShard<T>(handle), arguments...);
    return unlocked(handle, result);
  }

  // The slowest path, which may wait for the lock and reports a bad handle.
  [[gnu::noinline]] static DAT_RETURN patiently(DAT_HANDLE handle, Arguments... arguments) {
    return waiting_entry<lock_and_run, Name>(handle, arguments...);
  }
};

// `Function` takes the object that the handle names. Cancellation is not disabled for it, so it must guard
// its own system calls. `Short` and `Finish` are members of that object: the two steps of a Shortcut.
template <auto Function, CallName Name, auto Short = nullptr, auto Finish = nullptr>
inline constexpr auto data_path_entry = DataPathEntry<Function, Name, false, Short, Finish>::call;

// The same, for a call that programs repeat until it succeeds. After many failures it yields the core.
template <auto Function, CallName Name, auto Short = nullptr, auto Finish = nullptr>
inline constexpr auto polling_entry = DataPathEntry<Function, Name, true, Short, Finish>::call;

}  // namespace redat::dapl
