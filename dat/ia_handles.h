// The IA handles that programs hold. They are small integers, which no provider's object can be at, so one
// comparison tells them from every other handle, and a closed one is known without touching freed memory.
#pragma once

#include <dat2/dat_registry.h>

#include <cstdint>
#include <memory>

namespace redat::dat {

class Lease;

inline constexpr std::uintptr_t kHandleLimit = std::uintptr_t{1} << 17;

// Also true of null and of the two special EVD values.
inline bool is_small(DAT_HANDLE handle) { return reinterpret_cast<std::uintptr_t>(handle) < kHandleLimit; }

// Null for a handle that is no provider's object.
inline const DAT_PROVIDER* table_of(DAT_HANDLE object) {
  return is_small(object) ? nullptr : DAT_HANDLE_TO_PROVIDER(object);
}

// The provider's object for an open IA, else null. Takes no lock.
DAT_IA_HANDLE provider_ia(DAT_IA_HANDLE handle);

// Gives an opened IA its handle and takes over the lease. If it throws, the caller keeps the lease.
DAT_IA_HANDLE add_ia(DAT_IA_HANDLE object, std::unique_ptr<Lease>& lease, bool has_extensions);

// Closes the IA and, if the provider agrees, retires the handle.
DAT_RETURN close_ia(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags);

// DAT_NOT_IMPLEMENTED if the table's slot for extensions is empty, or an open IA with this table has said
// that it has none. Such a table may end before that slot.
DAT_RETURN check_extensions(const DAT_PROVIDER& table);

}  // namespace redat::dat
