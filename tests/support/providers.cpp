#include "tests/support/providers.h"

#include <dat2/redat.h>
#include <dlfcn.h>

namespace redat::test {

std::vector<DAT_PROVIDER_INFO> listed_providers(DAT_COUNT capacity) {
  std::vector<DAT_PROVIDER_INFO> entries(capacity);
  std::vector<DAT_PROVIDER_INFO*> pointers;
  pointers.reserve(entries.size());
  for (DAT_PROVIDER_INFO& entry : entries) pointers.push_back(&entry);
  DAT_COUNT count = 0;
  OK(dat_registry_list_providers(capacity, &count, pointers.data()));
  REQUIRE(count <= capacity);
  entries.resize(count);
  return entries;
}

std::string last_reason() {
  void* provider = dlopen("libredat.so.2", RTLD_NOW | RTLD_NOLOAD);
  REQUIRE(provider != nullptr);
  void* entry = dlsym(provider, "redat_provider_reason");
  REQUIRE(entry != nullptr);
  return reinterpret_cast<decltype(&redat_provider_reason)>(entry)();
}

}  // namespace redat::test
