// Another vendor's provider, as small as the registry allows. Its dat.conf parameters choose how it behaves:
//   absent       the open fails, as for a missing device
//   silent       dat_provider_init registers nothing
//   forgetful    dat_provider_fini removes nothing
//   slow         dat_provider_fini calls vendor_pause
//   plain        no extensions, and a table that ends before their slot
//   partner=X    X is its high-availability partner
//   bare         no high-availability call
// dat_ia_query reports the adapter's name, the parameters as the vendor's name, and the number of calls to
// dat_provider_init since the library was loaded as the hardware version.
#include <dat2/dat_registry.h>
#include <dat2/redat.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

namespace {

struct Adapter {
  DAT_PROVIDER* table;
  char name[DAT_NAME_MAX_LENGTH];
  char parameters[DAT_NAME_MAX_LENGTH];
};

struct Ia {
  DAT_PROVIDER* table;
  const Adapter* adapter;
  int zones;
};

struct Zone {
  DAT_PROVIDER* table;
  Ia* ia;
};

// Written only by init and fini, which the registry runs one at a time.
std::atomic<Adapter*> adapters[8];
std::atomic<unsigned> inits;

std::atomic<Adapter*>* find(const char* name) {
  for (auto& slot : adapters) {
    const Adapter* adapter = slot;
    if (name == nullptr ? adapter == nullptr : adapter != nullptr && strcmp(adapter->name, name) == 0)
      return &slot;
  }
  abort();
}

bool is(const Adapter* adapter, const char* mode) { return strcmp(adapter->parameters, mode) == 0; }

DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE* ia) {
  const Adapter* adapter = *find(name);
  if (is(adapter, "absent")) return DAT_CLASS_ERROR | DAT_INVALID_ADDRESS;
  *ia = new Ia{adapter->table, adapter, 0};
  return DAT_SUCCESS;
}

DAT_RETURN ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS) {
  auto* ia = static_cast<Ia*>(handle);
  if (ia->zones != 0) return DAT_CLASS_ERROR | DAT_INVALID_STATE;
  delete ia;
  return DAT_SUCCESS;
}

DAT_RETURN ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE*, DAT_IA_ATTR_MASK, DAT_IA_ATTR* attr,
                    DAT_PROVIDER_ATTR_MASK, DAT_PROVIDER_ATTR*) {
  const Adapter* adapter = static_cast<Ia*>(handle)->adapter;
  memcpy(attr->adapter_name, adapter->name, DAT_NAME_MAX_LENGTH);
  memcpy(attr->vendor_name, adapter->parameters, DAT_NAME_MAX_LENGTH);
  attr->hardware_version_major = inits;
  attr->extension_supported = is(adapter, "plain") ? DAT_EXTENSION_NONE : DAT_EXTENSION_IB;
  return DAT_SUCCESS;
}

DAT_RETURN pz_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE* pz) {
  auto* ia = static_cast<Ia*>(handle);
  ++ia->zones;
  *pz = new Zone{ia->table, ia};
  return DAT_SUCCESS;
}

DAT_RETURN pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK, DAT_PZ_PARAM* param) {
  return dats_get_ia_handle(static_cast<Zone*>(pz)->ia, &param->ia_handle);
}

DAT_RETURN pz_free(DAT_PZ_HANDLE pz) {
  --static_cast<Zone*>(pz)->ia->zones;
  delete static_cast<Zone*>(pz);
  return DAT_SUCCESS;
}

DAT_RETURN related(DAT_IA_HANDLE ia, DAT_NAME_PTR other, DAT_BOOLEAN* answer) {
  const char* partner = strchr(static_cast<Ia*>(ia)->adapter->parameters, '=');
  *answer = partner != nullptr && strcmp(partner + 1, other) == 0 ? DAT_TRUE : DAT_FALSE;
  return DAT_SUCCESS;
}

// Any other operation answers with its own number plus its first argument.
DAT_RETURN extension(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments) {
  if (op == DAT_CLOSE_EXTENSION_BASE) return ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
  if (op != DAT_OPEN_EXTENSION_BASE) return op + va_arg(arguments, int);
  DAT_IA_HANDLE* ia = va_arg(arguments, DAT_IA_HANDLE*);
  const DAT_IA_ATTR_MASK mask = va_arg(arguments, DAT_IA_ATTR_MASK);
  DAT_IA_ATTR* attr = va_arg(arguments, DAT_IA_ATTR*);
  const DAT_RETURN opened = ia_open(static_cast<char*>(handle), 0, nullptr, ia);
  return opened != DAT_SUCCESS ? opened : ia_query(*ia, nullptr, mask, attr, 0, nullptr);
}

}  // namespace

void (*vendor_pause)();

extern "C" void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* parameters) {
  ++inits;
  if (strcmp(parameters, "silent") == 0) return;
  auto* adapter = new Adapter();
  memcpy(adapter->name, info->ia_name, DAT_NAME_MAX_LENGTH);
  strncpy(adapter->parameters, parameters, DAT_NAME_MAX_LENGTH - 1);

  DAT_PROVIDER table = {};
  table.device_name = adapter->name;
  table.ia_open_func = ia_open;
  table.ia_close_func = ia_close;
  table.ia_query_func = ia_query;
  table.pz_create_func = pz_create;
  table.pz_query_func = pz_query;
  table.pz_free_func = pz_free;
  table.ia_ha_related_func = is(adapter, "bare") ? nullptr : related;
  table.handle_extendedop_func = extension;
  const size_t size = is(adapter, "plain") ? offsetof(DAT_PROVIDER, handle_extendedop_func) : sizeof table;
  adapter->table = static_cast<DAT_PROVIDER*>(memcpy(malloc(size), &table, size));

  *find(nullptr) = adapter;
  if (dat_registry_add_provider(adapter->table, info) != DAT_SUCCESS) abort();
}

extern "C" void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
  Adapter* adapter = find(info->ia_name)->exchange(nullptr);
  if (is(adapter, "slow")) vendor_pause();
  if (!is(adapter, "forgetful") && dat_registry_remove_provider(adapter->table, info) != DAT_SUCCESS) abort();
  free(adapter->table);
  delete adapter;
}
