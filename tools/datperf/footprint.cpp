// `datperf memory`: what an open connection adds to each side's resident memory.
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <deque>

#include "tools/common/process.h"
#include "tools/datperf/benchmarks.h"
#include "tools/datperf/idle.h"
#include "tools/datperf/pacing.h"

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

Footprints hold_connections(const Session& session, std::atomic<uint64_t>& opened) {
  const Plan& plan = session.plan();
  const auto longest_evd = static_cast<uint64_t>(session.adapter().limits().max_evd_qlen);
  // The sides must make the same groups, though their adapters may differ.
  const uint64_t agreed = std::min(longest_evd, session.meet({"limits", {{"evd", longest_evd}}}).at("evd"));
  const uint64_t group_size = std::clamp<uint64_t>(agreed / IdleConnections::events(1, plan.depth), 1, 1000);

  malloc_trim(0);  // Or memory that an earlier client's run freed would be reused unseen.
  const uint64_t before = tools::resident_bytes();
  const auto growth = [before] { return std::max(tools::resident_bytes(), before) - before; };
  std::deque<Group> groups;
  while (opened < plan.held) {
    const uint64_t count = std::min(group_size, plan.held - opened);
    groups.emplace_back(session, count, plan.depth);
    opened += count;
  }
  Message own{"resident", {{"fresh", growth()}}};
  session.meet({"measured"});
  for (Group& group : groups) group.connections.use_once();
  own.numbers["used"] = growth();
  Message peer = session.meet(own);
  for (const Group& group : groups) group.connections.disconnect();
  return {own, peer};
}

}  // namespace

void measure_memory(const Session& session, const Options& options, Report& report) {
  std::atomic<uint64_t> opened = 0;
  const auto count = static_cast<double>(session.plan().held);
  const Footprints sides = [&] {
    const Progress progress(options, "connections", session.plan().held, [&opened] { return opened.load(); });
    return hold_connections(session, opened);
  }();
  const auto each = [count](uint64_t bytes) { return static_cast<double>(bytes) / 1024 / count; };
  report.add({{"connections", "connections", count},
              {"client_fresh_kib", "client fresh", each(sides.own.at("fresh")), 2},
              {"server_fresh_kib", "server fresh", each(sides.peer.at("fresh")), 2},
              {"client_used_kib", "client used", each(sides.own.at("used")), 2},
              {"server_used_kib", "server used", each(sides.peer.at("used")), 2}});
}

void serve_memory(const Session& session) {
  std::atomic<uint64_t> opened = 0;
  hold_connections(session, opened);
}

}  // namespace redat::datperf
