#include <algorithm>

#include "tools/common/process.h"
#include "tools/datperf/benchmarks.h"
#include "tools/datperf/monitor.h"

namespace redat::datperf {
namespace {

struct Totals {
  Histogram times;
  double connecting = 0;  // seconds
  double closing = 0;
  uint64_t done = 0;
};

// Opens `count` connections, then closes them. Making and freeing the endpoints is part of each.
void open_and_close(const Session& session, const tools::Evd& evd, size_t count, Totals& totals) {
  const tools::Endpoint::Shape shape{.receives = session.plan().depth, .requests = session.plan().depth};
  std::vector<tools::Endpoint> endpoints;
  endpoints.reserve(count);
  session.meet({"ready"});
  const auto start = Clock::now();
  session.establish(
      count,
      [&](size_t) -> const tools::Endpoint& {
        return endpoints.emplace_back(session.make_endpoint(evd, shape));
      },
      &totals.times);
  const auto connected = Clock::now();
  session.disconnect(endpoints);
  endpoints.clear();
  session.meet({"freed"});
  const auto closed = Clock::now();
  const auto held = hold_monitor();
  totals.connecting += seconds_between(start, connected);
  totals.closing += seconds_between(connected, closed);
  totals.done += count;
}

// No transfer is posted, but an endpoint with queues needs an EVD for them.
tools::Evd transfer_evd(const Session& session) {
  return {session.adapter(), 2 * session.plan().depth, DAT_EVD_DTO_FLAG};
}

// `resident` is the process's memory before the first of these connections.
Row connects_row(const Totals& totals, double resident) {
  const auto count = static_cast<double>(totals.done);
  Row row{{"connections", "connections", count},
          {"seconds", "", totals.connecting, 3},
          {"connects_per_second", "connects/s", count / totals.connecting},
          {"disconnects_per_second", "disconnects/s", count / totals.closing},
          {"client_growth_kib", "", (static_cast<double>(tools::resident_bytes()) - resident) / 1024}};
  add_quantiles(row, totals.times);
  return row;
}

}  // namespace

void measure_connects(const Session& session, const Options& options, Report& report) {
  const tools::Evd evd = transfer_evd(session);
  // A whole batch, so that the heap and the descriptor table have grown before the clock starts.
  const uint64_t warmup = options.warmup.value_or(session.plan().held);
  Totals discarded;
  Totals measured;
  const auto run = [&](const char* label, uint64_t count, Totals& totals) {
    const auto resident = static_cast<double>(tools::resident_bytes());
    const Progress progress([&]() -> Progress::Position {
      return {static_cast<double>(discarded.done + measured.done) /
                  static_cast<double>(warmup + options.iterations),
              count_text(label, totals.done, count)};
    });
    const OnInterrupt partial([&] {
      if (totals.done != 0) report.add(connects_row(totals, resident));
    });
    while (totals.done < count) {
      const uint64_t batch = std::min(count - totals.done, session.plan().held);
      session.control().send({"batch", {{"count", batch}}});
      open_and_close(session, evd, batch, totals);
    }
    return resident;
  };
  run("warm-up", warmup, discarded);
  const double resident = run("connections", options.iterations, measured);
  session.control().send({"end"});
  report.add(connects_row(measured, resident));
}

void serve_connects(const Session& session) {
  const tools::Evd evd = transfer_evd(session);
  Totals unused;
  for (Message order; (order = session.control().receive()).kind != "end";) {
    open_and_close(session, evd, in_range("a batch", order.at("count"), 1, session.plan().held), unused);
  }
}

}  // namespace redat::datperf
