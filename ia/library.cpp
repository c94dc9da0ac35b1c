#include "ia/library.h"

#include <dlfcn.h>

#include "ia/error.h"

namespace redat::ia {

Library::Library(const char* name, const char* purpose, int more_flags)
    : name_(name), purpose_(purpose), handle_(dlopen(name, RTLD_NOW | RTLD_NODELETE | more_flags)) {
  if (handle_ != nullptr) return;
  fail(DAT_PROVIDER_NOT_FOUND, DAT_NO_SUBTYPE,
       std::string(purpose) + " needs " + name + ", which is not usable: " + dlerror());
}

void* Library::require(const char* symbol) const {
  if (void* const address = dlsym(handle_, symbol)) return address;
  fail(DAT_PROVIDER_NOT_FOUND, DAT_NO_SUBTYPE,
       std::string(purpose_) + " needs a newer " + name_ + ": this one lacks " + symbol);
}

}  // namespace redat::ia
