// Listing and opening adapters, for any version of the API.
#pragma once

#include <dat2/udat.h>

#include <functional>
#include <memory>

#include "dat/providers.h"

namespace redat::dat {

inline constexpr conf::Version kOwnApi{DAT_VERSION_MAJOR, DAT_VERSION_MINOR};

// Applies REDAT_ADAPTER, finds the provider and runs the step.
// Records the outcome for redat_open_failure(). Call it inside guarded().
DAT_RETURN open_adapter(conf::Version served, const char* name, conf::Version asked, bool thread_safe,
                        const Lease::Step& step);

// Whether the name is a built-in adapter's, came from the listing, and stands behind a line that opens.
bool stands_behind_a_line(const std::string& name);

// Narrows a listing. `opens` tries an adapter as the program would open it.
using Chooser = void (*)(Listing& listing, const std::function<bool(const Key& key)>& opens);

// dat_ia_openv and dat_registry_list_providers, for the library of the version `served`. `choose` may be
// null.
DAT_RETURN open_ia(conf::Version served, const char* name, DAT_COUNT async_evd_length,
                   DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia, conf::Version asked,
                   DAT_BOOLEAN thread_safe);
DAT_RETURN list_providers(conf::Version served, Chooser choose, DAT_COUNT capacity, DAT_COUNT* count,
                          DAT_PROVIDER_INFO** list);

}  // namespace redat::dat
