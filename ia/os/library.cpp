#include "ia/os/library.h"

#include <dlfcn.h>

#include "ia/os/error.h"

namespace redat::ia {

Library::Library(const char* name, const char* purpose, int more_flags)
    : name_(name), purpose_(purpose), handle_(dlopen(name, RTLD_NOW | RTLD_NODELETE | more_flags)) {}

Library::Library(const char* name, const char* purpose) : Library(name, purpose, 0) {
  if (handle_ != nullptr) return;
  fail(DAT_PROVIDER_NOT_FOUND, DAT_NO_SUBTYPE,
       std::string(purpose) + " needs " + name + ", which is not usable: " + dlerror());
}

std::optional<Library> Library::try_load(const char* name, const char* purpose, int more_flags,
                                         std::string& problem) {
  const Library library(name, purpose, more_flags);
  if (library.handle_ != nullptr) return library;
  problem = dlerror();
  return std::nullopt;
}

void* Library::require(const char* symbol) const {
  if (void* const address = dlsym(handle_, symbol)) return address;
  fail_lacking(symbol);
}

void* Library::require(const char* symbol, const char* version) const {
  void* const own = dlvsym(handle_, symbol, version);
  if (own == nullptr) fail_lacking(std::string(symbol) + '@' + version);
  void* const global = dlsym(RTLD_DEFAULT, symbol);
  dlerror();  // a failed search is none of the application's business
  return global != nullptr && global != dlsym(handle_, symbol) ? global : own;
}

bool Library::has(const char* symbol, const char* version) const {
  const bool found =
      (version != nullptr ? dlvsym(handle_, symbol, version) : dlsym(handle_, symbol)) != nullptr;
  dlerror();
  return found;
}

void Library::fail_lacking(const std::string& symbol) const {
  fail(DAT_PROVIDER_NOT_FOUND, DAT_NO_SUBTYPE,
       std::string(purpose_) + " needs a newer " + name_ + ": this one lacks " + symbol);
}

}  // namespace redat::ia
