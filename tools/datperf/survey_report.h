// A Survey as text, JSON, CSV and HTML.
#pragma once

#include <ctime>
#include <optional>
#include <string>

#include "tools/datperf/report.h"
#include "tools/datperf/survey.h"

namespace redat::datperf {

// Adds the survey to the report, and finishes that.
void report_survey(const Survey& survey, Format format, Report& report);

// One page that needs no other file and runs no script. `subtitle` says how the figures were measured.
std::string survey_page(const Survey& survey, const std::string& subtitle, std::time_t time);

// The result between two ranks or two nodes, as `from` sees it. Nothing if they were not measured.
std::optional<PairResult> between_ranks(const Survey& survey, size_t from, size_t to);
std::optional<PairResult> between_nodes(const Survey& survey, size_t from, size_t to);

enum class Metric : uint8_t { latency, bandwidth };
inline double figure_of(const Speed& speed, Metric metric) {
  return metric == Metric::latency ? speed.latency_us : speed.mib_per_second[0];
}

}  // namespace redat::datperf
