#include "tools/datctl/run.h"

#include <dat2/redat.h>
#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tools/admin/failure.h"
#include "tools/common/escape.h"
#include "tools/common/process.h"
#include "tools/datctl/probe.h"

namespace redat::datctl {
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
    throw std::runtime_error(std::string(variable) + " cannot hold the path " + tools::escape(path));
  }
  const char* rest = std::getenv(variable);
  // An empty element would mean the current folder.
  setenv(variable, (rest != nullptr && *rest != '\0' ? path + ':' + rest : path).c_str(), 1);
}

void require_adapter(const std::string& name) {
  const std::vector<std::string> names = adapter_names();
  if (std::find(names.begin(), names.end(), name) != names.end()) return;
  throw admin::Failure(admin::Code::not_found,
                       "there is no adapter '" + tools::escape(name) + "'; `datctl doctor` lists them");
}

}  // namespace

int run(RunOptions options) {
  const std::string folder = registry_folder();
  prepend("LD_LIBRARY_PATH", folder, ":;");
  if (options.preload) prepend("LD_PRELOAD", folder + "/libdat2.so.2", ": ");
  if (!options.adapter.empty()) {
    require_adapter(options.adapter);
    setenv("REDAT_ADAPTER", options.adapter.c_str(), 1);
  }
  const int error = tools::execute(options.command);
  std::fprintf(stderr, "datctl: cannot run %s: %s\n", tools::escape(options.command.front()).c_str(),
               std::strerror(error));
  return tools::status_of_failed_execute(error);
}

}  // namespace redat::datctl
