// What dat_ia_open shares with the extension that opens an adapter only to query it.
#pragma once

#include <dat2/udat.h>

#include <functional>
#include <memory>
#include <string>

#include "dat/providers.h"

namespace redat::dat {

using OpenStep = std::function<void(std::string& name, std::unique_ptr<Lease>& lease)>;

// Applies REDAT_ADAPTER, finds the provider and runs the step, which keeps the lease or throws Failure.
// Records the outcome for redat_open_failure(). Call it inside guarded().
DAT_RETURN open_adapter(const char* name, DAT_UINT32 major, DAT_UINT32 minor, bool thread_safe,
                        const OpenStep& step);

}  // namespace redat::dat
