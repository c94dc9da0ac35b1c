// The tests. The client leads each with its measure_ function, and the server follows with serve_.
#pragma once

#include "tools/datperf/options.h"
#include "tools/datperf/report.h"
#include "tools/datperf/session.h"

namespace redat::datperf {

// latency, bandwidth and rate
void measure_transfers(const Session& session, const Options& options, Report& report);
void serve_transfers(const Session& session);
// The figures of bandwidth and rate. `operations` are those of one side.
Row stream_row(const Plan& plan, const Phase& phase, uint64_t operations, double seconds);

void measure_connects(const Session& session, const Options& options, Report& report);
void serve_connects(const Session& session);

void measure_memory(const Session& session, Report& report);
void serve_memory(const Session& session);

// These need no peer.
void measure_in_one_process(const tools::Adapter& adapter, const Options& options, Report& report);
void measure_registration(const tools::Adapter& adapter, const Options& options, Report& report);

}  // namespace redat::datperf
