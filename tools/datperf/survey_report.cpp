#include "tools/datperf/survey_report.h"

#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

namespace redat::datperf {
namespace {

// More would not fit a terminal's line.
constexpr size_t kMostColumns = 8;

PairResult seen_from(const PairResult& result, size_t from, size_t to) {
  return from <= to ? result : PairResult{reversed(result.speed), result.failure};
}

std::string matrix_lines(const Survey& survey, Metric metric) {
  const std::vector<std::string>& nodes = survey.nodes();
  std::ostringstream lines;
  lines << (metric == Metric::latency ? "\nlatency in us, one way\n"
                                      : "\nMiB/s, from the row to the column\n")
        << "  ";
  for (size_t to = 0; to < nodes.size(); ++to) lines << std::setw(7) << to;
  for (size_t from = 0; from < nodes.size(); ++from) {
    lines << '\n' << std::setw(2) << from;
    for (size_t to = 0; to < nodes.size(); ++to) {
      const std::optional<PairResult> result = between_nodes(survey, from, to);
      lines << ' ' << std::setw(6)
            << (!result                   ? "-"
                : result->failure.empty() ? figure_text(figure_of(result->speed, metric))
                                          : "failed");
    }
    lines << "  " << nodes[from];
  }
  return lines.str() + '\n';
}

Json matrix_json(const Survey& survey, Metric metric) {
  Json rows = Json::array();
  for (size_t from = 0; from < survey.ranks().size(); ++from) {
    Json& row = rows.emplace_back(Json::array());
    for (size_t to = 0; to < survey.ranks().size(); ++to) {
      const std::optional<PairResult> result = between_ranks(survey, from, to);
      row.push_back(result && result->failure.empty() ? Json(figure_of(result->speed, metric)) : Json());
    }
  }
  return rows;
}

Json finding_json(const Survey& survey, const Finding& finding) {
  Json hosts = Json::array();
  Json ranks = Json::array();
  for (const size_t node : {finding.nodes.first, finding.nodes.second}) {
    size_t rank = 0;
    while (survey.node_of(rank) != node) ++rank;
    hosts.push_back(survey.ranks()[rank].host);
    ranks.push_back(rank);
    if (finding.is_host) break;
  }
  return {{"kind", finding.is_host ? "host" : "link"},
          {"hosts", hosts},
          {"ranks", ranks},
          {"failed", finding.failed},
          {"confirmed", finding.confirmed},
          {"text", finding.text}};
}

Json survey_json(const Survey& survey) {
  Json ranks = Json::array();
  for (const RankPlace& place : survey.ranks())
    ranks.push_back({{"host", place.host}, {"address", place.address}});
  Json findings = Json::array();
  for (const Finding& finding : survey.findings()) findings.push_back(finding_json(survey, finding));
  return {{"findings", findings},
          {"ranks", ranks},
          {"latency_us", matrix_json(survey, Metric::latency)},
          {"mib_per_second", matrix_json(survey, Metric::bandwidth)}};
}

void add_pair_rows(const Survey& survey, Report& report) {
  for (const auto& [ranks, result] : survey.pairs()) {
    if (!result.failure.empty()) continue;
    for (const auto& [from, to] : {ranks, Pair(ranks.second, ranks.first)}) {
      const Speed speed = seen_from(result, from, to).speed;
      report.add({{"from_rank", "", static_cast<double>(from)},
                  {"to_rank", "", static_cast<double>(to)},
                  {"latency_us", "", speed.latency_us, 3},
                  {"mib_per_second", "", speed.mib_per_second[0], 2}});
    }
  }
}

}  // namespace

std::optional<PairResult> between_ranks(const Survey& survey, size_t from, size_t to) {
  const auto found = survey.pairs().find(std::minmax(from, to));
  if (found == survey.pairs().end()) return std::nullopt;
  return seen_from(found->second, from, to);
}

std::optional<PairResult> between_nodes(const Survey& survey, size_t from, size_t to) {
  const auto found = survey.links().find(std::minmax(from, to));
  if (found == survey.links().end()) return std::nullopt;
  return seen_from(found->second.result, from, to);
}

void report_survey(const Survey& survey, Format format, Report& report) {
  if (format == Format::csv) {
    add_pair_rows(survey, report);
    return report.finish();
  }
  report.add({{"ranks", "ranks", static_cast<double>(survey.ranks().size())},
              {"hosts", "hosts", static_cast<double>(survey.hosts())},
              {"pairs", "pairs", static_cast<double>(survey.pairs().size())},
              {"typical_latency_us", "typical us", survey.typical().latency_us, 3},
              {"typical_mib_per_second", "typical MiB/s", survey.typical().mib_per_second[0], 2}});
  if (format == Format::json) return report.finish(survey_json(survey));
  if (survey.nodes().size() <= kMostColumns)
    print(matrix_lines(survey, Metric::latency) + matrix_lines(survey, Metric::bandwidth));
  print("\n");
  for (const std::string& sentence : survey.verdict()) print(sentence + '\n');
  report.finish();
}

}  // namespace redat::datperf
