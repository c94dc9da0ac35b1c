#include "dat/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "conf/dat_conf.h"
#include "dat/status.h"

namespace redat::dat {
namespace {

std::array<char, PATH_MAX> own_path;

// Runs at load time, since the loader's path may be relative and the program may change directory later.
[[gnu::constructor]] void find_own_path() {
  Dl_info info;
  if (dladdr(own_path.data(), &info) == 0 || realpath(info.dli_fname, own_path.data()) == nullptr) {
    own_path.front() = '\0';
  }
}

std::string beside_registry(const std::string& name) {
  const std::string_view self = own_path.data();
  if (self.empty() || name.find('/') != std::string::npos) return name;
  std::string path = std::string(self.substr(0, self.rfind('/') + 1)) + name;
  return access(path.c_str(), F_OK) == 0 ? path : name;
}

// The loader gives its errno only as text.
bool blames_resources(std::string_view message) {
  for (const int number : {EMFILE, ENFILE, ENOMEM}) {
    if (message.ends_with(std::strerror(number))) return true;
  }
  return false;
}

}  // namespace

Library::Library(const std::string& path, int flags) : handle_(dlopen(path.c_str(), RTLD_NOW | flags)) {
  if (handle_) return;
  const char* text = dlerror();
  const std::string message = text != nullptr ? text : path;
  throw Failure{blames_resources(message) ? error(DAT_INSUFFICIENT_RESOURCES) : kNotFound,
                "its library does not load: " + conf::quote(message)};
}

Library Library::load_redat(const std::string& name) {
  return {beside_registry(name), RTLD_LOCAL | RTLD_NODELETE};
}

Library Library::load_foreign(const std::string& name) {
  // Stock providers call the registry without linking to it. If the program loaded the registry with
  // RTLD_LOCAL, they see it only once it is made global.
  const std::unique_ptr<void, Unload> self(dlopen(own_path.data(), RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL));
  return {name, RTLD_GLOBAL};
}

void* Library::symbol(const char* name) const { return handle_ ? dlsym(handle_.get(), name) : nullptr; }

void Library::Unload::operator()(void* handle) const { dlclose(handle); }

}  // namespace redat::dat
