// The page of `datperf pairs --html`. The heat maps are inline SVG, so they print and scale.
#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "tools/datperf/survey_report.h"

namespace redat::datperf {
namespace {

constexpr std::string_view kPageHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Latency and bandwidth between all pairs</title>
<style>
body { font: 16px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 84rem; margin: 2rem auto;
  padding: 0 1.5rem; overflow-wrap: anywhere; print-color-adjust: exact; -webkit-print-color-adjust: exact }
h1 { font-size: 1.7rem; margin: 0 } h2 { font-size: 1.15rem; margin: 0 } p { margin: .3rem 0 }
.note { color: #566070; font-size: .9rem }
.verdict { border-left: .4rem solid #2f855a; background: #f1f8f4; padding: .6rem 1rem; margin: 1.2rem 0 }
.verdict.bad { border-color: #b3261e; background: #fdf3f1 }
.maps { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem } .maps section { flex: 1 1 26rem; max-width: 44rem; break-inside: avoid }
svg { width: 100%; font-size: 13px } svg text { dominant-baseline: central; unicode-bidi: isolate }
svg .named { fill: #b3261e; font-weight: bold } .ring { fill: none; stroke: #b3261e; stroke-width: 2 }
.legend span { white-space: nowrap; margin-right: 1.1rem; display: inline-block }
.legend i { display: inline-block; width: 1em; height: 1em; margin-right: .35em; vertical-align: -.15em; border: 1px solid #c5cbd3 }
details { margin-top: 1.2rem } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .9rem; text-align: right; border-bottom: 1px solid #e2e6ea } tr > :first-child { text-align: left }
</style></head><body>
)";

struct Shade {
  double below;  // times worse than typical
  const char* colour;
  const char* ink;
  const char* meaning;
};
// Fixed steps, so that a healthy job looks calm however little its links differ.
constexpr std::array<Shade, 8> kShades{{{0.8, "#a9cce3", "#1c2430", "faster"},
                                        {1.25, "#dcebe3", "#1c2430", "typical"},
                                        {2, "#fbe3a1", "#1c2430", "1.25 to 2 times worse"},
                                        {4, "#f29b54", "#1c2430", "2 to 4 times worse"},
                                        {0, "#b3261e", "#fff", "over 4 times worse"},
                                        {0, "#1c2430", "#fff", "failed"},
                                        {0, "#e4e4e7", "#1c2430", "within a host"},
                                        {0, "#fff", "#1c2430", "not measured"}}};
constexpr size_t kTypical = 1;
constexpr size_t kWorst = 4;
constexpr size_t kFailure = 5;
constexpr size_t kWithinHost = 6;
constexpr size_t kUnmeasured = 7;

// In the units of the SVG.
constexpr double kMapSide = 512;
constexpr double kLabelHeight = 15;
constexpr double kLetterWidth = 8;
constexpr size_t kLongestLabel = 24;
constexpr size_t kMostWithFigures = 12;
constexpr size_t kMostWithTitles = 32;
constexpr size_t kMostRings = 40;

std::string html(std::string_view text) {
  std::string out;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    out += special ? "&#" + std::to_string(letter) + ';' : std::string(1, letter);
  }
  return out;
}

// A long name loses its middle, since both its number and its address tell it from the others.
std::string shortened(const std::string& name) {
  if (name.size() <= kLongestLabel) return name;
  const auto letter_at = [&name](size_t offset) {
    while ((name[offset] & 0xc0) == 0x80) --offset;
    return offset;
  };
  return name.substr(0, letter_at(kLongestLabel / 2)) + "…" +
         name.substr(letter_at(name.size() - kLongestLabel / 2 + 1));
}

class HeatMap {
 public:
  HeatMap(std::ostream& out, const Survey& survey, const std::vector<Finding>& findings, Metric metric)
      : out_(out),
        survey_(survey),
        findings_(findings),
        metric_(metric),
        count_(survey.nodes().size()),
        cell_(kMapSide / static_cast<double>(count_)) {}

  void draw() const {
    size_t longest = 0;
    for (const std::string& name : survey_.nodes()) longest = std::max(longest, shortened(name).size());
    const double margin = kLetterWidth * static_cast<double>(longest) + 16;
    const double side = margin + kMapSide + 12;
    out_ << R"(<svg role="img" aria-label="Heat map" viewBox=")" << -margin << ' ' << -margin << ' ' << side
         << ' ' << side << "\">\n";
    draw_cells();
    if (count_ <= kMostWithTitles) draw_figures();
    if (count_ > kMostWithFigures) draw_rings();
    draw_labels();
    out_ << "</svg>\n";
  }

 private:
  double edge(size_t node) const { return static_cast<double>(node) * cell_; }
  double centre(size_t node) const { return edge(node) + cell_ / 2; }

  size_t shade(size_t from, size_t to) const {
    const std::optional<PairResult> result = between_nodes(survey_, from, to);
    if (!result) return kUnmeasured;
    if (!result->failure.empty()) return kFailure;
    if (from == to) return kWithinHost;
    const double delay = result->speed.latency_us - survey_.typical().latency_us;
    if (metric_ == Metric::latency && std::abs(delay) < survey_.latency_noise_us()) return kTypical;
    const double ratio = figure_of(result->speed, metric_) / figure_of(survey_.typical(), metric_);
    const double worse = metric_ == Metric::latency ? ratio : 1 / ratio;
    size_t index = 0;
    while (index < kWorst && worse >= kShades[index].below) ++index;
    return index;
  }

  // One path for each shade, with a rectangle for each run of cells, keeps a large map's file small.
  void draw_cells() const {
    std::array<std::ostringstream, kShades.size()> paths;
    for (size_t from = 0; from < count_; ++from) {
      for (size_t start = 0, end = 0; start < count_; start = end) {
        const size_t index = shade(from, start);
        while (++end < count_ && shade(from, end) == index) continue;
        paths[index] << 'M' << start << ' ' << from << 'H' << end << "v1H" << start << 'z';
      }
    }
    out_ << R"(<g shape-rendering="crispEdges" transform="scale()" << cell_ << ")\">\n";
    for (size_t index = 0; index < paths.size(); ++index)
      out_ << "<path fill=\"" << kShades[index].colour << "\" d=\"" << paths[index].str() << "\"/>\n";
    out_ << "</g>\n";
  }

  void draw_figures() const {
    for (size_t from = 0; from < count_; ++from) {
      for (size_t to = 0; to < count_; ++to) {
        const std::optional<PairResult> result = between_nodes(survey_, from, to);
        if (!result) continue;
        const bool failed = !result->failure.empty();
        const std::string figure = failed ? "failed" : figure_text(figure_of(result->speed, metric_));
        out_ << "<g><title>" << html(survey_.nodes()[from] + " to " + survey_.nodes()[to]) << ": " << figure
             << "</title><rect x=\"" << edge(to) << "\" y=\"" << edge(from) << "\" width=\"" << cell_
             << "\" height=\"" << cell_ << R"(" fill="transparent" stroke="#fff"/>)";
        if (count_ <= kMostWithFigures) {
          out_ << R"(<text text-anchor="middle" font-size=")" << std::min(cell_ / 3.6, 20.0) << "\" x=\""
               << centre(to) << "\" y=\"" << centre(from) << "\" fill=\"" << kShades[shade(from, to)].ink
               << "\">" << figure << "</text>";
        }
        out_ << "</g>\n";
      }
    }
  }

  // One cell of a large map is too small to notice.
  void draw_rings() const {
    size_t rings = 0;
    for (const Finding& finding : findings_) {
      if (finding.is_host) continue;
      for (const auto& [from, to] : {finding.nodes, Pair(finding.nodes.second, finding.nodes.first)}) {
        if (shade(from, to) <= kTypical || ++rings > kMostRings) continue;
        out_ << R"(<circle class="ring" cx=")" << centre(to) << "\" cy=\"" << centre(from) << "\" r=\""
             << cell_ * 0.7 + 6 << "\"/>\n";
      }
    }
  }

  // As many as have room: first the nodes that a finding names, and then others at even steps.
  void draw_labels() const {
    std::vector<size_t> drawn;
    const auto label = [&](size_t node, bool named) {
      const auto is_near = [&](size_t other) { return std::abs(edge(node) - edge(other)) < kLabelHeight; };
      if (std::ranges::any_of(drawn, is_near)) return;
      drawn.push_back(node);
      const std::string& name = survey_.nodes()[node];
      const std::string rest = std::string(named ? " class=\"named\">" : ">") + html(shortened(name)) +
                               "<title>" + html(name) + "</title></text>\n";
      out_ << R"(<text text-anchor="end" x="-8" y=")" << centre(node) << '"' << rest;
      out_ << R"svg(<text transform="rotate(-90)" x="8" y=")svg" << centre(node) << '"' << rest;
    };
    for (const Finding& finding : findings_) {
      label(finding.nodes.first, true);
      label(finding.nodes.second, true);
    }
    const size_t step = (count_ + kMostWithTitles - 1) / kMostWithTitles;
    for (size_t node = 0; node < count_; node += step) label(node, false);
  }

  std::ostream& out_;
  const Survey& survey_;
  const std::vector<Finding>& findings_;
  const Metric metric_;
  const size_t count_;
  const double cell_;
};

void write_medians(std::ostream& out, const Survey& survey) {
  out << "<details><summary>The median of each row's links</summary><table>\n"
         "<tr><th>Name</th><th>Latency, µs</th><th>Sends, MiB/s</th><th>Receives, MiB/s</th></tr>\n";
  for (size_t from = 0; from < survey.nodes().size(); ++from) {
    std::vector<Speed> speeds;
    for (size_t to = 0; to < survey.nodes().size(); ++to) {
      const std::optional<PairResult> result = between_nodes(survey, from, to);
      if (to != from && result && result->failure.empty()) speeds.push_back(result->speed);
    }
    const Speed speed = median_speed(speeds);
    out << "<tr><td>" << html(survey.nodes()[from]) << "</td>";
    for (const double figure : {speed.latency_us, speed.mib_per_second[0], speed.mib_per_second[1]})
      out << "<td>" << (speeds.empty() ? "none" : figure_text(figure)) << "</td>";
    out << "</tr>\n";
  }
  out << "</table></details>\n";
}

}  // namespace

std::string survey_page(const Survey& survey, const std::string& subtitle, std::time_t time) {
  const std::vector<Finding> findings = survey.named();
  std::ostringstream out;
  std::tm parts{};
  out << kPageHead << "<h1>Latency and bandwidth between "
      << (survey.hosts() > 1 ? std::to_string(survey.hosts()) + " hosts"
                             : std::to_string(survey.ranks().size()) + " ranks of one host")
      << "</h1>\n<p class=\"note\">" << std::put_time(gmtime_r(&time, &parts), "%F %R UTC") << ", "
      << survey.ranks().size() << " ranks, datperf " << html(subtitle) << "</p>\n<div class=\"verdict"
      << (findings.empty() ? "" : " bad") << "\">\n";
  for (const std::string& sentence : survey.verdict()) out << "<p>" << html(sentence) << "</p>\n";
  out << "</div>\n<div class=\"maps\">\n";
  for (const Metric metric : {Metric::bandwidth, Metric::latency}) {
    const bool is_latency = metric == Metric::latency;
    out << "<section><h2>" << (is_latency ? "Latency, µs" : "Bandwidth, MiB/s") << "</h2><p class=\"note\">"
        << (is_latency ? "The time of a small message, one way. Lower" : "From the row to the column. Higher")
        << " is better; " << figure_text(figure_of(survey.typical(), metric)) << " is typical.</p>\n";
    HeatMap(out, survey, findings, metric).draw();
    out << "</section>\n";
  }
  out << "</div>\n<p class=\"legend note\">";
  for (const Shade& shade : kShades)
    out << "<span><i style=\"background: " << shade.colour << "\"></i>" << shade.meaning << "</span>";
  out << "</p>\n<p class=\"note\">A bad host shows as a whole row or column, and a bad link as one or two "
         "cells. A link is named if it is "
      << survey.factor() << " times worse than typical, also with no other pair running.";
  if (survey.latency_noise_us() > 0)
    out << " The ranks slept while they waited, so latencies within " << survey.latency_noise_us()
        << " µs count as equal.";
  out << "</p>\n";
  write_medians(out, survey);
  out << "</body></html>\n";
  return out.str();
}

}  // namespace redat::datperf
