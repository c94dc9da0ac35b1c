#include "tools/datctl/findings.h"

#include <algorithm>
#include <set>

#include "tools/datctl/text.h"

namespace redat::datctl {
namespace {

const char* verdict_text(Verdict verdict) {
  constexpr const char* kVerdicts[] = {"ok", "unused", "skipped", "warning", "failed"};
  return kVerdicts[static_cast<size_t>(verdict)];
}

}  // namespace

std::string shell_word(const std::string& name) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  if (std::ranges::all_of(name, is_plain)) return name;
  std::string word = "'";
  for (const char letter : name) word += letter == '\'' ? std::string(R"('"'"')") : std::string(1, letter);
  return word + '\'';
}

std::string as_text(const Findings& findings) {
  std::string text;
  std::set<std::string> advised;  // Dozens of unused lines share a remedy.
  for (const Finding& finding : findings) {
    const std::string verdict = verdict_text(finding.verdict);
    text +=
        wrapped(printable(finding.subject + ": " + finding.detail), 9).replace(0, verdict.size(), verdict);
    const bool repeated = finding.verdict == Verdict::unused && !advised.insert(finding.remedy).second;
    if (!finding.remedy.empty() && !repeated) text += wrapped("remedy: " + printable(finding.remedy), 11);
  }
  return text;
}

google::protobuf::Struct as_report(const Findings& findings) {
  google::protobuf::Struct report;
  auto& list = *(*report.mutable_fields())["findings"].mutable_list_value();
  for (const Finding& finding : findings) {
    auto& fields = *list.add_values()->mutable_struct_value()->mutable_fields();
    fields["verdict"].set_string_value(verdict_text(finding.verdict));
    fields["subject"].set_string_value(printable(finding.subject));
    fields["detail"].set_string_value(printable(finding.detail));
    fields["remedy"].set_string_value(printable(finding.remedy));
  }
  return report;
}

Exit exit_code(const Findings& findings) {
  return std::ranges::count(findings, Verdict::failed, &Finding::verdict) > 0 ? kFailed : kSuccess;
}

}  // namespace redat::datctl
