#pragma once

#include <cstdint>
#include <ctime>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tools/datperf/monitor.h"

namespace redat::datperf {

enum class Format : uint8_t { text, json, csv };

struct Figure {
  std::string key;      // in JSON and CSV
  std::string heading;  // in the table; empty leaves the figure out of it
  double value = 0;
  int decimals = 0;  // in the table; 0 with a whole value also makes it an integer in JSON
};
using Row = std::vector<Figure>;
using Settings = std::vector<std::pair<std::string, std::variant<std::string, uint64_t, bool>>>;

using Json = nlohmann::ordered_json;

// To standard output. Throws if it cannot.
void print(const std::string& text);

// Writes results to standard output: a table and CSV row by row, JSON as one document at the end.
// An interrupt finishes it.
class Report {
 public:
  // The table shows the title; JSON and CSV show the settings.
  Report(Format format, std::string title, Settings settings);

  // Every row has the same figures in the same order.
  void add(Row row);
  // For JSON: another host that takes part, beside this one.
  void add_host(const std::string& name);
  // The fields of `more` end the JSON document. Only the first call of either counts.
  void finish();
  void finish(const Json& more);
  bool finished() const { return finished_; }

 private:
  std::string table_lines(const Row& row) const;
  std::string csv_lines(const Row& row) const;

  Format format_;
  std::string title_;
  Settings settings_;
  std::vector<Row> rows_;
  std::vector<std::string> hosts_;
  std::time_t started_ = std::time(nullptr);
  bool finished_ = false;
  OnInterrupt on_interrupt_{[this] { finish(); }};
};

}  // namespace redat::datperf
