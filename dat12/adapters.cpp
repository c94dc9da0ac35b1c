// The calls that the registry itself serves.
#include "dat12/dispatch.h"
#include "dat12/listing.h"

using namespace redat::dat12;

DAT_RETURN dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT async_evd_length, DAT_EVD_HANDLE* async_evd,
                        DAT_IA_HANDLE* ia, DAT_UINT32 api_major, DAT_UINT32 api_minor,
                        DAT_BOOLEAN thread_safe) {
  return to_1_2(
      redat_registry.open(kApi, name, async_evd_length, async_evd, ia, {api_major, api_minor}, thread_safe));
}

DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  const DAT_PROVIDER* table = redat::dat::table_of(redat_registry.provider_ia(ia));
  const bool speaks_1_2 = table != nullptr && !needs_translation(table);
  const DAT_RETURN code = redat_registry.close(ia, flags);
  return speaks_1_2 ? code : to_1_2(code);
}

DAT_RETURN dat_registry_list_providers(DAT_COUNT capacity, DAT_COUNT* count, DAT_PROVIDER_INFO** list) {
  return to_1_2(redat_registry.list(kApi, choose_listed, capacity, count, list));
}

// A provider that links to neither library may reach either one's, so these three do the same in both.

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* adapter) {
  return to_1_2(redat_registry.add_provider(table, adapter));
}

DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* adapter) {
  return to_1_2(redat_registry.remove_provider(table, adapter));
}

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other) {
  return to_1_2(redat_registry.get_ia_handle(handle, other));
}
