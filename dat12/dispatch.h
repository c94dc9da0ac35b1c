// How a DAT 1.2 call reaches the provider that owns its first handle. It goes straight to the provider's
// table, whose first 70 slots are in the same order in both versions.
#pragma once

#include "dat/ia_handles.h"
#include "dat/layer.h"
#include "dat12/codes.h"

namespace redat::dat12 {

// redat's provider speaks 2.0. Another vendor's was loaded for 1.2, and is given the arguments as they came.
inline bool needs_translation(const DAT_PROVIDER* table) {
  return table != nullptr && table->extension == REDAT_TABLE_MARK;
}

// The sanitizer would compare the function's type with the slot's, which is of the other version.
template <auto Slot, DAT_RETURN_SUBTYPE Blame, class... Arguments>
__attribute__((noinline, no_sanitize("undefined"))) DAT_RETURN untranslated(DAT_HANDLE object,
                                                                            Arguments... arguments) {
  const DAT_PROVIDER* table = dat::table_of(object);
  if (table == nullptr) return failure_to_1_2(error(DAT_INVALID_HANDLE, Blame));
  if (table->*Slot == nullptr) return failure_to_1_2(error(DAT_NOT_IMPLEMENTED));
  const auto untyped = reinterpret_cast<void (*)()>(table->*Slot);
  return reinterpret_cast<DAT_RETURN (*)(DAT_HANDLE, Arguments...)>(untyped)(object, arguments...);
}

// `translate` is given the provider's function, and returns a code of 2.0.
template <auto Slot, DAT_RETURN_SUBTYPE Blame, class Translate, class... Arguments>
[[gnu::always_inline]] inline DAT_RETURN translated(const Translate& translate, DAT_HANDLE object,
                                                    Arguments... arguments) {
  const DAT_PROVIDER* table = dat::table_of(object);
  if (!needs_translation(table)) [[unlikely]]
    return untranslated<Slot, Blame>(object, arguments...);
  return to_1_2(translate(table->*Slot));
}

// A query whose result `convert` turns from a New into an Old. The provider refuses a null result.
template <auto Slot, DAT_RETURN_SUBTYPE Blame, class New, class Mask, class Old, class Convert>
DAT_RETURN translated_query(DAT_HANDLE object, Mask mask, std::uint64_t new_mask, Old* result,
                            const Convert& convert) {
  const auto translate = [&]<class NewMask>(DAT_RETURN (*query)(DAT_HANDLE, NewMask, New*)) {
    New filled;
    const DAT_RETURN code =
        query(object, static_cast<NewMask>(new_mask), result != nullptr ? &filled : nullptr);
    if (code == DAT_SUCCESS) *result = convert(filled);
    return code;
  };
  return translated<Slot, Blame>(translate, object, mask, result);
}

}  // namespace redat::dat12

// For dat/common_calls.cpp.
namespace redat::dispatch {

template <auto Slot, DAT_RETURN_SUBTYPE Blame, class... Arguments>
DAT_RETURN on_object(DAT_HANDLE object, Arguments... arguments) {
  return dat12::translated<Slot, Blame>([&](auto call) { return call(object, arguments...); }, object,
                                        arguments...);
}

template <auto Slot, class... Arguments>
DAT_RETURN on_ia(DAT_IA_HANDLE ia, Arguments... arguments) {
  return on_object<Slot, DAT_INVALID_HANDLE_IA>(redat_registry.provider_ia(ia), arguments...);
}

inline DAT_HANDLE object_of(DAT_HANDLE handle) {
  return dat::is_small(handle) ? redat_registry.provider_ia(handle) : handle;
}

}  // namespace redat::dispatch
