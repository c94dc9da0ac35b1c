// `datctl why`: joins the hosts' snapshots, and prints the diagnosis.
#include <algorithm>
#include <set>

#include "tools/admin/diagnosis.h"
#include "tools/datctl/api.h"
#include "tools/datctl/ended_job.h"

namespace redat::datctl {

void why(Session& session, const Selection& selection) {
  v1::GetSnapshotRequest request;
  request.set_job(printable(selection.job));
  *request.mutable_threshold() = to_duration(selection.threshold);
  auto answers = session.collect<v1::GetSnapshotResponse>([&](const Client& client) {
    v1::GetSnapshotResponse snapshot;
    client.call(request, snapshot);
    for (const std::string& warning : snapshot.warnings()) session.warn(client, warning);
    return snapshot;
  });
  if (session.all_failed() && answers.size() == 1) return;

  std::vector<v1::GetSnapshotResponse> hosts;
  std::vector<std::string> silent;
  std::set<std::string> first_ids;
  bool saw_any = false;
  for (size_t i = 0; i < answers.size(); ++i) {
    if (auto& answer = answers[i]) {
      // Two names may lead to one host.
      if (!answer->processes().empty() && !first_ids.insert(answer->processes(0).id()).second) continue;
      saw_any |= !answer->processes().empty() || !answer->ranks().empty();
      hosts.push_back(std::move(*answer));
    } else {
      silent.push_back(printable(session.clients()[i]->address()));
    }
  }

  v1::DiagnoseResponse diagnosis = admin::diagnose(hosts, silent);
  for (const auto& host : hosts) diagnosis.mutable_warnings()->MergeFrom(host.warnings());
  if (!saw_any && !selection.job.empty()) explain_ended_job(session, selection.job, silent, diagnosis);
  std::string text = diagnosis.findings().empty() ? wrapped(printable(diagnosis.summary()), 0) : "";
  for (const v1::Finding& finding : diagnosis.findings()) {
    const std::string& job = finding.culprits(0).job();
    text += wrapped(printable(finding.summary()), 0) +
            wrapped(printable(job.empty() ? finding.remedy() : "Job " + job + ". " + finding.remedy()), 2);
  }
  print(session.json() ? json_line(diagnosis) : text);
  if (std::any_of(diagnosis.findings().begin(), diagnosis.findings().end(), [](const v1::Finding& finding) {
        return finding.cause() != v1::CAUSE_HOST_SILENT && !finding.only_slow();
      })) {
    session.fail(kFailed);
  }
}

}  // namespace redat::datctl
