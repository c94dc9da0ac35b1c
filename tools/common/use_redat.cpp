#include "tools/common/use_redat.h"

#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "conf/dat_conf.h"
#include "conf/options.h"
#include "tools/common/escape.h"

namespace redat::tools {
namespace {

std::string registry_folder() {
  Dl_info library{};
  char path[PATH_MAX];
  if (dladdr(dlsym(RTLD_DEFAULT, "redat_open_failure"), &library) == 0 ||
      realpath(library.dli_fname, path) == nullptr) {
    throw std::runtime_error("cannot find redat's libdat2.so.2; does LD_LIBRARY_PATH name another?");
  }
  return {path, std::strrchr(path, '/')};
}

void prepend(const char* variable, const std::string& path, const char* separators) {
  if (path.find_first_of(separators) != std::string::npos) {
    throw std::runtime_error(std::string(variable) + " cannot hold the path " + escape(path));
  }
  const char* rest = std::getenv(variable);
  // An empty element would mean the current folder.
  setenv(variable, (rest != nullptr && *rest != '\0' ? path + ':' + rest : path).c_str(), 1);
}

}  // namespace

std::vector<std::string> listed_names(decltype(&dat_registry_list_providers) list) {
  for (size_t room = 64;; room *= 4) {
    std::vector<DAT_PROVIDER_INFO> entries(room);
    std::vector<DAT_PROVIDER_INFO*> pointers;
    pointers.reserve(room);
    for (DAT_PROVIDER_INFO& entry : entries) pointers.push_back(&entry);
    DAT_COUNT count = 0;
    const DAT_RETURN code = list(static_cast<DAT_COUNT>(room), &count, pointers.data());
    if (static_cast<size_t>(count) >= room) continue;
    std::vector<std::string> names;
    entries.resize(code == DAT_SUCCESS ? static_cast<size_t>(count) : 0);
    names.reserve(entries.size());
    for (const DAT_PROVIDER_INFO& entry : entries) names.emplace_back(entry.ia_name);
    return names;
  }
}

std::vector<std::string> adapter_names() {
  constexpr const char* kVariable = "REDAT_ADAPTERS";
  const char* value = std::getenv(kVariable);
  if (value == nullptr) return listed_names(dat_registry_list_providers);
  const std::string patterns = value;
  unsetenv(kVariable);
  std::vector<std::string> names = listed_names(dat_registry_list_providers);
  setenv(kVariable, patterns.c_str(), 1);
  return names;
}

bool has_adapter(const std::string& name) {
  if (conf::AddressedName::parse(name)) return true;
  const std::vector<std::string> names = adapter_names();
  if (std::find(names.begin(), names.end(), name) != names.end()) return true;
  for (const conf::File& file : conf::load_all()) {
    for (const conf::Entry& entry : file.entries) {
      if (entry.name == name && entry.offered(1)) return true;
    }
  }
  return false;
}

void use_redat(const std::string& adapter, bool preload) {
  const std::string folder = registry_folder();
  prepend("LD_LIBRARY_PATH", folder, ":;");
  // libdat2.so.2 ends up first, so that it is what a call without a version reaches.
  for (const char* library : {"/libdat.so.1", "/libdat2.so.2"}) {
    if (preload) prepend("LD_PRELOAD", folder + library, ": ");
  }
  if (!adapter.empty()) setenv("REDAT_ADAPTER", adapter.c_str(), 1);
}

}  // namespace redat::tools
