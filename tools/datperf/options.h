#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/datperf/plan.h"
#include "tools/datperf/report.h"

namespace redat::datperf {

// The command line. Zero stands for "choose for me" wherever it is no valid value.
struct Options {
  std::string adapter = "redat-shm";
  Format format = Format::text;
  bool quiet = false;
  std::vector<unsigned> cpus;
  std::vector<unsigned> server_cpus;

  bool server = false;
  std::string host;
  uint16_t port = 15829;
  std::string listen;
  bool once = false;
  bool keep_going = false;
  unsigned timeout_seconds = 30;

  Plan plan;
  bool one_process = false;
  std::optional<Wait> wait;
  std::vector<uint64_t> sizes;
  uint64_t iterations = 0;
  std::optional<uint64_t> warmup;
  double seconds = 0;
  uint64_t window = 0;
  uint64_t signal_every = 0;
  bool drain = false;
  std::string html;
  double factor = 2;

  Monitor::Role leader() const { return quiet ? Monitor::Role::quiet_leader : Monitor::Role::leader; }
  // Fills in the defaults of `test` and the rest of the plan. Throws on settings that do not go together.
  void settle(Test test);
  Phase phase(uint64_t size, uint64_t count) const;
};

// "64", "4K", "1MiB", a doubling range "8:4M", or several of those with commas between.
std::vector<uint64_t> parse_sizes(const std::string& text);

}  // namespace redat::datperf
