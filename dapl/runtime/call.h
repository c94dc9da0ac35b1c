// What every entry point shares: finding and locking its object, checking arguments, and turning a failure
// into a DAT_RETURN.
#pragma once

#include <cxxabi.h>

#include <algorithm>

#include "dapl/objects/ia.h"
#include "dapl/runtime/reason.h"
#include "ia/os/cancellation.h"
#include "ia/os/error.h"

namespace redat::dapl {

template <std::size_t Size>
struct CallName {
  consteval CallName(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size]{};
};

// Turns what the step throws into a code, and logs a failure.
template <CallName Name>
[[gnu::always_inline]] inline DAT_RETURN reporting(const auto& step) {
  DAT_RETURN result;
  try {
    result = step();
  } catch (const abi::__forced_unwind&) {
    throw;  // pthread_cancel or pthread_exit; stopping it would abort the process
  } catch (...) {
    result = refuse_current_exception();
  }
  if ((result & DAT_CLASS_ERROR) != 0) [[unlikely]] {
    log_refusal(Name.text, result);
  }
  return result;
}

template <auto Function, CallName Name, bool Cancellable>
struct EntryPoint;

template <typename... Arguments, DAT_RETURN (*Function)(Arguments...), CallName Name, bool Cancellable>
struct EntryPoint<Function, Name, Cancellable> {
  // An asynchronous cancellation may strike at any instruction here. Unwinding from just anywhere aborts the
  // process if the frame has a destructor or a handler, so this one has none.
  static DAT_RETURN call(Arguments... arguments) {
    int type, state;
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
    if constexpr (!Cancellable) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    const DAT_RETURN result = catching(arguments...);
    if constexpr (!Cancellable) pthread_setcancelstate(state, nullptr);
    if (type != PTHREAD_CANCEL_DEFERRED) [[unlikely]] {
      pthread_setcanceltype(type, nullptr);
    }
    return result;
  }

  [[gnu::noinline]] static DAT_RETURN catching(Arguments... arguments) {
    return reporting<Name>([&] { return Function(arguments...); });
  }
};

// The function as the C API may call it: no exception leaves, and no cancellation strikes inside.
template <auto Function, CallName Name>
inline constexpr auto entry = EntryPoint<Function, Name, false>::call;

// The same, but deferred cancellation stays enabled, so that a wait can be cancelled. The function must guard
// its other system calls itself.
template <auto Function, CallName Name>
inline constexpr auto waiting_entry = EntryPoint<Function, Name, true>::call;

[[noreturn]] void invalid_handle(DAT_RETURN_SUBTYPE subtype);

// `position` counts the call's arguments from 1.
[[noreturn]] void invalid_argument(int position, const char* reason);

inline void check_argument(bool valid, int position, const char* reason) {
  if (!valid) [[unlikely]] {
    invalid_argument(position, reason);
  }
}

template <typename T>
T& required(T* pointer, int position) {
  check_argument(pointer != nullptr, position, "a pointer is null");
  return *pointer;
}

// Throws DAT_MODEL_NOT_SUPPORTED, which reads "the device lacks <what>".
void require_capability(bool present, const char* what);

// Checks a query's mask (argument 2) and result pointer (argument 3), and zeroes the result. Callers fill all
// of it, whatever the mask.
template <typename T>
T& query_result(std::uint64_t mask, std::uint64_t all, T* result) {
  check_argument((mask & ~all) == 0, 2, "the mask has unknown bits");
  return required(result, 3) = T{};
}

// Reads an enumeration that C code may have set to any value.
template <typename Enumeration>
std::uint32_t bits(const Enumeration& value) {
  static_assert(sizeof value == sizeof(std::uint32_t));
  std::uint32_t raw = 0;
  __builtin_memcpy(&raw, &value, sizeof raw);
  return raw;
}

inline void check_qos(const DAT_QOS& qos) {
  require_capability(bits(qos) == DAT_QOS_BEST_EFFORT, "any quality of service but best effort");
}

// Programs read private data without looking at its size, so where there is none they get zeros.
inline void* readable(ia::Bytes private_data) {
  static constinit std::array<std::byte, 256> zeros{};
  return private_data.empty() ? zeros.data() : const_cast<std::byte*>(private_data.data());
}

constexpr DAT_BOOLEAN dat_boolean(bool value) { return value ? DAT_TRUE : DAT_FALSE; }

// What a call locks: every shard, or only the object's. `registration` marks a call that the application's
// allocator may make, which is admitted during an ia::ForeignCall.
struct Scope {
  bool whole_adapter;
  bool registration;
};

// Locks the slot's shard without waiting. Null if the lock is busy, or if the slot is free or has just moved.
inline Shard* try_lock_shard(HandleSlot& slot) {
  Shard* const shard = slot.shard.load(std::memory_order_acquire);
  if (shard == nullptr || !shard->lock.try_lock()) return nullptr;
  if (slot.shard.load(std::memory_order_relaxed) == shard) return shard;
  shard->lock.unlock();
  return nullptr;
}
void unlock_after_data_path(Shard& shard) noexcept;
// With no lock held, for a caller that has long polled this object in vain: yields the core, or sleeps
// briefly.
void offer_core(DAT_HANDLE handle) noexcept;

// The first locks the slot's shard, and the second all the shards of its adapter. Both return the slot's
// shard, or throw DAT_INVALID_HANDLE if the slot is free.
Shard& lock_shard(HandleSlot& slot, bool registration, DAT_RETURN_SUBTYPE subtype);
Shard& lock_adapter(HandleSlot& slot, bool registration, DAT_RETURN_SUBTYPE subtype);
void unlock_adapter(Shards& shards, bool registration) noexcept;

// An object with its locks held. Throws DAT_INVALID_HANDLE unless the handle names a live T.
template <typename T, Scope S = Scope{true, false}>
class Locked {
 public:
  explicit Locked(DAT_HANDLE handle, DAT_HANDLE_TYPE type = T::kType,
                  DAT_RETURN_SUBTYPE subtype = T::kInvalid) {
    if (!Arena::is_slot(handle)) invalid_handle(subtype);
    auto* const slot = static_cast<HandleSlot*>(handle);
    if constexpr (S.whole_adapter) {
      shard_ = &lock_adapter(*slot, S.registration, subtype);
    } else if ((shard_ = try_lock_shard(*slot)) == nullptr) [[unlikely]] {
      shard_ = &lock_shard(*slot, S.registration, subtype);
    }
    ia_ = shard_->ia;
    if (ia_ == nullptr || (!std::is_same_v<T, Object> && slot->type != type)) [[unlikely]] {
      unlock();
      invalid_handle(subtype);
    }
    object_ = static_cast<T*>(slot->object);
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { unlock(); }

  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  Ia& ia() const { return *ia_; }

 private:
  void unlock() {
    if constexpr (S.whole_adapter) return unlock_adapter(*shard_->all, S.registration);
    S.registration ? shard_->lock.unlock_after_registration() : shard_->lock.unlock();
  }

  Shard* shard_;
  T* object_;
  Ia* ia_;
};

// For posting, polling and waiting.
template <typename T>
using LockedInShard = Locked<T, Scope{false, false}>;

template <typename T>
using LockedForRegistration = Locked<T, Scope{true, true}>;

// A handle of any type, for its context, type or counters.
struct LockedObject : Locked<Object, Scope{false, true}> {
  explicit LockedObject(DAT_HANDLE handle) : Locked(handle, {}, DAT_INVALID_HANDLE1) {}
};

// Another object of the adapter that is already locked. The optional form gives null for a null handle.
template <typename T>
T& sibling(Ia& ia, DAT_HANDLE handle, DAT_RETURN_SUBTYPE subtype = T::kInvalid) {
  T* const object = ia.find<T>(handle);
  if (object == nullptr) invalid_handle(subtype);
  return *object;
}

template <typename T>
T* optional_sibling(Ia& ia, DAT_HANDLE handle, DAT_RETURN_SUBTYPE subtype = T::kInvalid) {
  return handle != DAT_HANDLE_NULL ? &sibling<T>(ia, handle, subtype) : nullptr;
}

// The free call of an object that others may be using.
template <typename T, DAT_RETURN_SUBTYPE InUse>
DAT_RETURN free_unused(DAT_HANDLE handle) {
  const Locked<T> object(handle);
  if (object->users > 0) ia::fail(DAT_INVALID_STATE, InUse, "other objects still use it");
  object.ia().destroy(*object);
  return DAT_SUCCESS;
}

}  // namespace redat::dapl
