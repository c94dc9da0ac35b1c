#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <utility>
#include <variant>
#include <vector>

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

// Writes results to standard output: a table and CSV row by row, JSON as one document at the end.
class Report {
 public:
  // The table shows the title; JSON and CSV show the settings.
  Report(Format format, std::string title, Settings settings);

  // Every row has the same figures in the same order.
  void add(Row row);
  // For JSON: another host that takes part, beside this one.
  void add_host(const std::string& name);
  void finish() const;

 private:
  std::string table_lines(const Row& row) const;
  std::string csv_lines(const Row& row) const;

  Format format_;
  std::string title_;
  Settings settings_;
  std::vector<Row> rows_;
  std::vector<std::string> hosts_;
  std::time_t started_ = std::time(nullptr);
};

}  // namespace redat::datperf
