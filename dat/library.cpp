#include "dat/library.h"

#include <dat2/redat.h>
#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string_view>

#include "conf/dat_conf.h"
#include "dat/locks.h"
#include "dat/report.h"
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
  return message.ends_with("failed to map segment from shared object") && has_address_limit();
}

void* open_library(const std::string& path, int flags) {
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | flags)) return handle;
  const char* text = dlerror();
  const std::string message = text != nullptr ? text : path;
  throw Failure{blames_resources(message) ? error(DAT_INSUFFICIENT_RESOURCES) : kNotFound,
                "its library does not load: " + conf::quote(message)};
}

// A registry that was copied or bound into a container by itself can open nothing. Its program would say only
// that a name is unknown, so this is printed unasked.
void* open_provider(const std::string& name) {
  const std::string path = beside_registry(name);
  try {
    return open_library(path, RTLD_LOCAL | RTLD_NODELETE);
  } catch (Failure& failure) {
    // The loader's message starts with the file that it could not open.
    if (path != kOwnProvider || failure.reason.find('"' + path + ": cannot open") == std::string::npos ||
        failure.code != kNotFound)
      throw;
    const std::string advice = path + " is missing: it is neither beside " + conf::quote(own_path.data()) +
                               " nor on the library path. Copy it there from redat's lib folder, or in a "
                               "container bind it too";
    report_invalid_setting(advice);
    failure.reason = "its library does not load: " + advice;
    throw;
  }
}

// Libraries in use, by the name that was asked for. Opening an adapter again then needs no dlopen, which is
// slow, and unsafe in a child that was forked during another thread's. Under table_lock().
auto& own_libraries = immortal<std::map<std::string, std::shared_ptr<void>>>();
auto& foreign_libraries = immortal<std::map<std::string, std::weak_ptr<void>>>();

}  // namespace

bool has_address_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

Library Library::load_redat(const std::string& name) {
  std::shared_ptr<void> handle;  // declared first, so that it ends after the lock
  std::unique_lock lock(table_lock());
  if (const auto found = own_libraries.find(name); found != own_libraries.end())
    return Library(found->second);
  lock.unlock();
  handle.reset(open_provider(name), dlclose);
  lock.lock();
  own_libraries.try_emplace(name, handle);
  return Library(handle);
}

Library Library::load_foreign(const std::string& name) {
  std::shared_ptr<void> handle;  // declared first, so that it ends after the lock
  std::unique_lock lock(table_lock());
  handle = foreign_libraries[name].lock();
  if (handle) return Library(handle);
  lock.unlock();

  // Stock providers call the registry without linking to it. If the program loaded the registry with
  // RTLD_LOCAL, they see it only once it is made global.
  if (void* self = dlopen(own_path.data(), RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)) dlclose(self);
  handle.reset(open_library(name, RTLD_GLOBAL), dlclose);
  lock.lock();
  foreign_libraries[name] = handle;
  return Library(handle);
}

std::string Library::provider_reason() const {
  const auto reason = find<decltype(&redat_provider_reason)>("redat_provider_reason");
  const char* text = reason != nullptr ? reason() : nullptr;
  return text != nullptr ? text : "";
}

void* Library::symbol(const char* name) const { return handle_ ? dlsym(handle_.get(), name) : nullptr; }

}  // namespace redat::dat
