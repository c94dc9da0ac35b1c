#include "tools/datctl/ended_job.h"

#include <algorithm>
#include <mutex>

#include "tools/admin/first_failure.h"

namespace redat::datctl {

void explain_ended_job(Session& session, const std::string& job, std::span<const std::string> silent,
                       v1::DiagnoseResponse& diagnosis) {
  admin::FirstFailures failures;
  std::mutex mutex;
  session.each([&](const Client& client, size_t /*index*/) {
    if (std::ranges::find(silent, printable(client.address())) != silent.end()) return;
    each_page<v1::ListClosedConnectionsResponse>(session, client,
                                                 admin::FirstFailures::request_for(printable(job)),
                                                 [&](const v1::ListClosedConnectionsResponse& page) {
                                                   const std::lock_guard lock(mutex);
                                                   failures.add(page);
                                                   diagnosis.mutable_warnings()->MergeFrom(page.warnings());
                                                 });
  });
  failures.report(diagnosis);
  if (!diagnosis.findings().empty()) return;
  if (session.status() != kSuccess)
    throw admin::Failure(admin::Code::unavailable, "cannot tell whether job '" + job + "' left a failure");
  throw admin::Failure(admin::Code::not_found,
                       "no process is in job '" + job + "', and it left no failure; see datctl processes");
}

}  // namespace redat::datctl
