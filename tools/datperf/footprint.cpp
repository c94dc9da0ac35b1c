// `datperf memory`: what an open connection adds to each side's resident memory.
#include <malloc.h>

#include <algorithm>
#include <deque>

#include "tools/common/process.h"
#include "tools/datperf/benchmarks.h"
#include "tools/datperf/idle.h"
#include "tools/datperf/monitor.h"

namespace redat::datperf {
namespace {

// Connections with full receive queues, and the EVD that they need, which counts as part of their cost.
struct Group {
  Group(const Session& session, size_t count, size_t depth)
      : evd(session.adapter(), IdleConnections::events(count, depth), DAT_EVD_DTO_FLAG),
        connections(session, evd, count, depth, depth) {}

  tools::Evd evd;
  IdleConnections connections;
};

struct Footprints {
  Message own;
  Message peer;
};

// This side's connections so far, and what they have added.
struct Opened {
  uint64_t count = 0;
  uint64_t bytes = 0;
};

Footprints hold_connections(const Session& session, Opened& opened) {
  const Plan& plan = session.plan();
  const auto longest_evd = static_cast<uint64_t>(session.adapter().limits().max_evd_qlen);
  // The sides must make the same groups, though their adapters may differ.
  const uint64_t agreed = std::min(longest_evd, session.meet({"limits", {{"evd", longest_evd}}}).at("evd"));
  const uint64_t group_size = std::clamp<uint64_t>(agreed / IdleConnections::events(1, plan.depth), 1, 1000);

  malloc_trim(0);  // Or memory that an earlier client's run freed would be reused unseen.
  const uint64_t before = tools::resident_bytes();
  const auto growth = [before] { return std::max(tools::resident_bytes(), before) - before; };
  std::deque<Group> groups;
  while (opened.count < plan.held) {
    const uint64_t count = std::min(group_size, plan.held - opened.count);
    groups.emplace_back(session, count, plan.depth);
    const auto held = hold_monitor();
    opened = {opened.count + count, growth()};
  }
  Message own{"resident", {{"fresh", opened.bytes}}};
  session.meet({"measured"});
  for (Group& group : groups) group.connections.use_once();
  own.numbers["used"] = growth();
  Message peer = session.meet(own);
  for (const Group& group : groups) group.connections.disconnect();
  return {own, peer};
}

}  // namespace

void measure_memory(const Session& session, Report& report) {
  Opened opened;
  const uint64_t total = session.plan().held;
  const auto each = [&opened](uint64_t bytes) {
    return static_cast<double>(bytes) / 1024 / static_cast<double>(opened.count);
  };
  const auto own_figures = [&] {
    return Row{{"connections", "connections", static_cast<double>(opened.count)},
               {"client_fresh_kib", "client fresh", each(opened.bytes), 2}};
  };
  const Footprints sides = [&] {
    const Progress progress([&]() -> Progress::Position {
      return {static_cast<double>(opened.count) / static_cast<double>(total),
              count_text("connections", opened.count, total)};
    });
    const OnInterrupt partial([&] {
      if (opened.count != 0) report.add(own_figures());
    });
    return hold_connections(session, opened);
  }();
  Row row = own_figures();
  row.insert(row.end(), {{"server_fresh_kib", "server fresh", each(sides.peer.at("fresh")), 2},
                         {"client_used_kib", "client used", each(sides.own.at("used")), 2},
                         {"server_used_kib", "server used", each(sides.peer.at("used")), 2}});
  report.add(row);
}

void serve_memory(const Session& session) {
  Opened opened;
  hold_connections(session, opened);
}

}  // namespace redat::datperf
