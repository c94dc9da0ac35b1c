// What an old kernel and old libraries say of themselves.
#include <sys/utsname.h>

#include <cstring>
#include <string_view>

#include "tests/devices/layer.h"

using namespace redat::test;

ibv_fork_status ibv_is_fork_initialized() {
  return model().host == Host::current ? REAL(ibv_is_fork_initialized)() : IBV_FORK_DISABLED;
}

int uname(utsname* system) noexcept {
  const int result = reinterpret_cast<decltype(&uname)>(dlsym(RTLD_NEXT, "uname"))(system);
  if (model().host == Host::ofed4) std::strcpy(system->release, "3.10.0-1160.el7.x86_64");
  return result;
}

void* dlvsym(void* library, const char* name, const char* version) noexcept {
  const std::string_view wanted = version;
  const bool is_newer =
      (wanted.starts_with("IBVERBS_") && wanted != "IBVERBS_1.0" && wanted != "IBVERBS_1.1") ||
      (wanted.starts_with("RDMACM_") && wanted != "RDMACM_1.0");
  if (is_newer && model().host == Host::ofed4) return nullptr;
  return reinterpret_cast<decltype(&dlvsym)>(dlsym(RTLD_NEXT, "dlvsym"))(library, name, version);
}
