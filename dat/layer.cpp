#include "dat/layer.h"

#include "dat/report.h"
#include "dat/status.h"

using namespace redat::dat;

const Registry redat_registry = {
    .list = list_providers,
    .open = open_ia,
    .provider_ia = provider_ia,
    .log_failure =
        [](const char* reason) {
          guarded([&] {
            log_failure(reason);
            return DAT_SUCCESS;
          });
        },
    .close = dat_ia_close,
    .add_provider = dat_registry_add_provider,
    .remove_provider = dat_registry_remove_provider,
    .get_ia_handle = dats_get_ia_handle,
    .strerror = dat_strerror,
};
