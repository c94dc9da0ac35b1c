/* Loads the registry as MPI libraries do, privately and at run time, and opens one adapter.
 * usage: registry_host LIBRARY ADAPTER */
#include <dat2/dat_registry.h>
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  void* registry = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (registry == NULL || chdir("/") != 0) return 2;
  DAT_IA_OPENV_FUNC open_ia = (DAT_IA_OPENV_FUNC)dlsym(registry, "dat_ia_openv");
  DAT_IA_CLOSE_FUNC close_ia = (DAT_IA_CLOSE_FUNC)dlsym(registry, "dat_ia_close");
  const char* (*failure)(void) = (const char* (*)(void))dlsym(registry, "redat_open_failure");

  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia;
  if (open_ia(argv[2], 8, &async_evd, &ia, 2, 0, DAT_FALSE) != DAT_SUCCESS) {
    puts(failure());
    return 1;
  }
  puts("opened");
  return close_ia(ia, DAT_CLOSE_GRACEFUL_FLAG) != DAT_SUCCESS || dlclose(registry) != 0;
}
