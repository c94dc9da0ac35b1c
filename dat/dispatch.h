// How a DAT 2.0 call reaches the provider that owns its first handle.
#pragma once

#include "dat/ia_handles.h"
#include "dat/status.h"

namespace redat::dispatch {

// The data path runs through here: three tests, two loads and a tail call.
template <auto Slot, DAT_RETURN_SUBTYPE Blame, class... Arguments>
[[gnu::always_inline]] inline DAT_RETURN on_object(DAT_HANDLE handle, Arguments... arguments) {
  const DAT_PROVIDER* table = dat::table_of(handle);
  if (table == nullptr) [[unlikely]]
    return dat::error(DAT_INVALID_HANDLE, Blame);
  if (table->*Slot == nullptr) [[unlikely]]
    return dat::error(DAT_NOT_IMPLEMENTED);
  return (table->*Slot)(handle, arguments...);
}

template <auto Slot, class... Arguments>
DAT_RETURN on_ia(DAT_IA_HANDLE ia, Arguments... arguments) {
  return on_object<Slot, DAT_INVALID_HANDLE_IA>(dat::provider_ia(ia), arguments...);
}

inline DAT_HANDLE object_of(DAT_HANDLE handle) {
  return dat::is_small(handle) ? dat::provider_ia(handle) : handle;
}

}  // namespace redat::dispatch
