// What libdat2.so.2 offers to a library that serves another version of the API over it. That library exports
// the same names, so it cannot call them here. This is no public interface: the two are built together.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/redat.h>

#include "dat/adapters.h"
#include "dat/ia_handles.h"

namespace redat::dat {

// All codes are those of 2.0.
struct Registry {
  decltype(&list_providers) list;
  decltype(&open_ia) open;
  decltype(&dat::provider_ia) provider_ia;
  void (*log_failure)(const char* reason);
  decltype(&dat_ia_close) close;
  decltype(&dat_registry_add_provider) add_provider;
  decltype(&dat_registry_remove_provider) remove_provider;
  decltype(&dats_get_ia_handle) get_ia_handle;
  decltype(&dat_strerror) strerror;
};

}  // namespace redat::dat

extern "C" const redat::dat::Registry redat_registry;
