#include "tools/datctl/run.h"

#include <cstdio>
#include <cstring>

#include "tools/admin/failure.h"
#include "tools/common/escape.h"
#include "tools/common/fast_paths.h"
#include "tools/common/process.h"
#include "tools/common/use_redat.h"

namespace redat::datctl {

int run(RunOptions options) {
  if (!options.adapter.empty() && !tools::has_adapter(options.adapter)) {
    throw admin::Failure(admin::Code::not_found, "there is no adapter '" + tools::escape(options.adapter) +
                                                     "'; `datctl doctor` lists them");
  }
  tools::use_redat(options.adapter, options.preload);
  tools::vouch_for_filters();
  tools::name_launchers(tools::own_launchers());
  const int error = tools::execute(options.command);
  std::fprintf(stderr, "datctl: cannot run %s: %s\n", tools::escape(options.command.front()).c_str(),
               std::strerror(error));
  return tools::status_of_failed_execute(error);
}

}  // namespace redat::datctl
