// Loads and unloads the registry in a loop, as an MPI library probing for adapters does. It links neither
// library, so the provider can rely on no symbol of this program.
#include <dat2/udat.h>
#include <dlfcn.h>

#include <cstdio>
#include <stdexcept>

#include "tests/support/usage.h"

namespace {

using redat::test::Holdings;

void check(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error(what);
}

void load_use_and_unload(const char* path, char* adapter) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
#define CALL(function, ...)                                                                             \
  check(reinterpret_cast<decltype(&(function))>(dlsym(library, #function))(__VA_ARGS__) == DAT_SUCCESS, \
        #function " failed")
  DAT_EVD_HANDLE evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  DAT_PSP_HANDLE psp = nullptr;
  DAT_CONN_QUAL qualifier = 0;
  CALL(dat_ia_openv, adapter, 8, &evd, &ia, 2, 0, DAT_FALSE);
  CALL(dat_evd_create, ia, 8, nullptr, DAT_EVD_CR_FLAG, &evd);
  CALL(dat_psp_create_any, ia, &qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp);
  CALL(dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG);
  check(dlclose(library) == 0, "dlclose failed");
}

}  // namespace

int main(int argc, char** argv) try {
  check(argc >= 3, "usage: dlopen_test LIBRARY ADAPTER...");
  // librdmacm keeps its devices open after their first use.
  if (std::string(argv[2]).starts_with("redat-verbs")) load_use_and_unload(argv[1], argv[2]);
  const Holdings before = Holdings::now();
  for (int round = 0; round < 50; ++round) {
    for (int adapter = 2; adapter < argc; ++adapter) load_use_and_unload(argv[1], argv[adapter]);
  }
  const Holdings after = Holdings::now();
  check(after == before, "before: " + before.text() + "; after: " + after.text());
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
