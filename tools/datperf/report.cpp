#include "tools/datperf/report.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tools/common/process.h"
#include "tools/common/unique_fd.h"

namespace redat::datperf {
namespace {

constexpr int kFormatVersion = 1;

void add_settings(Json& object, const Settings& settings) {
  for (const auto& setting : settings) {
    std::visit([&](const auto& value) { object[setting.first] = value; }, setting.second);
  }
}

void add_figures(Json& object, const Row& row) {
  for (const Figure& figure : row) {
    const bool whole = figure.decimals == 0 && figure.value == std::floor(figure.value);
    object[figure.key] = whole ? Json(std::llround(figure.value)) : Json(figure.value);
  }
}

std::string csv_field(const Json& value) {
  if (!value.is_string()) return value.dump();
  const auto& text = value.get_ref<const std::string&>();
  // The apostrophe keeps a spreadsheet from running a name as a formula.
  std::string plain = text.find_first_of("=+-@") == 0 ? "'" + text : text;
  if (plain.find_first_of(",\"\r\n") == std::string::npos) return plain;
  std::ostringstream quoted;
  quoted << std::quoted(plain, '"', '"');
  return quoted.str();
}

}  // namespace

void print(const std::string& text) {
  const auto held = hold_monitor();
  const bool written = std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
  tools::check_errno(written ? 0 : -1, "cannot write the results");
}

Report::Report(Format format, std::string title, Settings settings)
    : format_(format), title_(std::move(title)), settings_(std::move(settings)), hosts_{tools::host_name()} {}

void Report::add_host(const std::string& name) {
  const auto held = hold_monitor();
  if (std::ranges::find(hosts_, name) == hosts_.end()) hosts_.push_back(name);
}

std::string Report::table_lines(const Row& row) const {
  std::ostringstream headings;
  std::ostringstream values;
  for (const Figure& figure : row) {
    if (figure.heading.empty()) continue;
    const int width = std::max(static_cast<int>(figure.heading.size()), 10) + 1;
    headings << ' ' << std::setw(width) << figure.heading;
    values << ' ' << std::setw(width) << std::fixed << std::setprecision(figure.decimals) << figure.value;
  }
  return (rows_.empty() ? title_ + '\n' + headings.str() + '\n' : "") + values.str() + '\n';
}

std::string Report::csv_lines(const Row& row) const {
  Json fields{{"format_version", kFormatVersion}};
  add_settings(fields, settings_);
  add_figures(fields, row);
  std::string names;
  std::string values;
  for (const auto& field : fields.items()) {
    names += field.key() + ',';
    values += csv_field(field.value()) + ',';
  }
  names.back() = values.back() = '\n';
  return rows_.empty() ? names + values : values;
}

void Report::add(Row row) {
  const auto held = hold_monitor();
  if (format_ == Format::text) print(table_lines(row));
  if (format_ == Format::csv) print(csv_lines(row));
  rows_.push_back(std::move(row));
}

void Report::finish() { finish(Json::object()); }

void Report::finish(const Json& more) {
  const auto held = hold_monitor();
  if (std::exchange(finished_, true) || rows_.empty()) return;
  const bool partial = interrupted();
  if (partial) std::fputs("datperf: interrupted, so the results cover only the work so far\n", stderr);
  if (format_ != Format::json) return;
  Json document{{"format_version", kFormatVersion}};
  add_settings(document, settings_);
  std::tm parts{};
  document["time"] = (std::ostringstream() << std::put_time(gmtime_r(&started_, &parts), "%FT%TZ")).str();
  document["hosts"] = hosts_;
  if (partial) document["interrupted"] = true;
  Json& results = document["results"] = Json::array();
  for (const Row& row : rows_) add_figures(results.emplace_back(), row);
  document.update(more);
  print(document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace redat::datperf
