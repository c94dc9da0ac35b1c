#include "tools/datrun/host_part.h"

#include <cstdlib>
#include <optional>

#include "tools/common/fast_paths.h"
#include "tools/common/use_redat.h"
#include "tools/datrun/job.h"
#include "tools/datrun/job_key.h"
#include "tools/datrun/place_lock.h"

namespace redat::datrun {
namespace {

void put_ranks_on(const std::string& adapter) {
  if (!tools::has_adapter(adapter)) {
    throw std::runtime_error("cannot open adapter '" + adapter +
                             "': there is none; `datctl doctor` lists them");
  }
  tools::use_redat(adapter, false);
}

}  // namespace

Outcome run_host_part(const Settings& settings) {
  if (!settings.tree.adapter.empty()) put_ranks_on(settings.tree.adapter);
  tools::vouch_for_filters();
  std::optional<JobKey> key;
  if (settings.tree.encrypt) {
    key.emplace(settings.tree.key);
  } else if (settings.layout.hosts().size() > 1 && is_automatic(settings.tree.adapter)) {
    setenv("REDAT_KEY_FILE", "none", 0);  // else it would take the user's key, which may differ by host
  }
  const Host& host = settings.layout.hosts()[settings.self];
  Keeper keeper(settings.command, host, settings.layout.ranks(), settings.bind_to_cores);
  // After the keeper's fork, so that the place is free as soon as this process is gone.
  const tools::UniqueFd place = settings.role == Role::joiner ? lock_place(settings) : tools::UniqueFd();
  Output output(keeper.ranks(), host.first_rank, settings.label, settings.for_terminal);
  Outcome outcome = Job(settings, keeper, output).run();
  keeper.finish();
  if (!output.finish() && outcome.status == 0) outcome.status = kLauncherFailed;
  return outcome;
}

}  // namespace redat::datrun
