// Entry points of adapters, and those that take a handle of any type.
#include "dapl/api/attributes.h"
#include "dapl/runtime/call.h"

namespace redat::dapl {
namespace {

DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT async_length, DAT_EVD_HANDLE* async_evd,
                   DAT_IA_HANDLE* result) {
  DAT_IA_HANDLE& out = required(result, 4);
  out = Ia::open(name, async_length, required(async_evd, 3));
  return DAT_SUCCESS;
}

DAT_RETURN ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK adapter_mask,
                    DAT_IA_ATTR* adapter, DAT_PROVIDER_ATTR_MASK provider_mask, DAT_PROVIDER_ATTR* provider) {
  const Locked<Ia> ia(handle);
  query_attributes(*ia, adapter_mask, adapter, provider_mask, provider, 3);
  if (async_evd != nullptr) *async_evd = ia->reported_async_evd();
  return DAT_SUCCESS;
}

DAT_RETURN ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  check_argument(bits(flags) <= DAT_CLOSE_GRACEFUL_FLAG, 2, "unknown close flags");
  Ia::close(handle, flags == DAT_CLOSE_GRACEFUL_FLAG);
  return DAT_SUCCESS;
}

// No adapter stands in for another when it fails.
DAT_RETURN ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR other, DAT_BOOLEAN* related) {
  const Locked<Ia> ia(handle);
  required(other, 2);
  required(related, 3) = DAT_FALSE;
  return DAT_SUCCESS;
}

DAT_RETURN set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context) {
  LockedObject(handle)->context = context;
  return DAT_SUCCESS;
}

DAT_RETURN get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
  const LockedObject object(handle);
  required(context, 2) = object->context;
  return DAT_SUCCESS;
}

DAT_RETURN get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  const LockedObject object(handle);
  required(type, 2) = object->type();
  return DAT_SUCCESS;
}

}  // namespace

void add_ia_calls(DAT_PROVIDER& table) {
  table.ia_open_func = entry<ia_open, "dat_ia_open">;
  table.ia_query_func = entry<ia_query, "dat_ia_query">;
  table.ia_close_func = entry<ia_close, "dat_ia_close">;
  table.ia_ha_related_func = entry<ia_ha_related, "dat_ia_ha_related">;
  table.set_consumer_context_func = entry<set_consumer_context, "dat_set_consumer_context">;
  table.get_consumer_context_func = entry<get_consumer_context, "dat_get_consumer_context">;
  table.get_handle_type_func = entry<get_handle_type, "dat_get_handle_type">;
}

}  // namespace redat::dapl
