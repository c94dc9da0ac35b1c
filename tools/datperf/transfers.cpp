#include <algorithm>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "tools/common/process.h"
#include "tools/datperf/benchmarks.h"
#include "tools/datperf/idle.h"
#include "tools/datperf/pacing.h"
#include "tools/datperf/worker.h"

namespace redat::datperf {
namespace {

constexpr size_t kIdleDepth = 16;
constexpr size_t kIdleReceives = 1;

// One side's buffers, workers and connections, through all the phases of a run.
class Transfers {
 public:
  explicit Transfers(const Session& session);

  void prepare(const Phase& phase);
  // The seconds from the first post to the last completion.
  double run();
  void disconnect() const;

  const std::deque<Worker>& workers() const { return workers_; }

 private:
  void run_workers();
  Message await_peer();

  const Session& session_;
  Buffers buffers_;
  std::deque<Worker> workers_;
  std::optional<IdleConnections> idle_;
};

Transfers::Transfers(const Session& session)
    : session_(session), buffers_(session, session.plan().buffer_bytes()) {
  const Plan& plan = session.plan();
  for (size_t thread = 0; thread < plan.threads; ++thread) {
    const size_t spare = thread == 0 ? IdleConnections::events(plan.idle, kIdleReceives) : 0;
    session.establish(workers_.emplace_back(session, buffers_, thread, spare).endpoints());
  }
  if (plan.idle != 0) {
    idle_.emplace(session, workers_.front().evd(), plan.idle, kIdleDepth, kIdleReceives).use_once();
  }
}

void Transfers::run_workers() {
  const std::span<const unsigned> cpus = session_.cpus();
  if (workers_.size() == 1 && cpus.size() <= 1) return workers_.front().run();

  std::once_flag first;
  std::exception_ptr failure;
  {
    std::vector<std::jthread> threads;
    threads.reserve(workers_.size());
    for (size_t index = 0; index < workers_.size(); ++index) {
      threads.emplace_back([&, index] {
        try {
          if (!cpus.empty()) tools::pin_to(cpus.subspan(index % cpus.size(), 1));
          workers_[index].run();
        } catch (const std::exception& error) {
          std::call_once(first, [&] { failure = std::current_exception(); });
          if (dynamic_cast<const LinkError*>(&error) != nullptr) session_.control().wait(LinkError::kPeerLag);
          session_.control().fail(error.what());  // Ends the other threads' waits.
        }
      });
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// The peer may still be reading or writing this side's memory. Only --wait poll makes calls meanwhile.
Message Transfers::await_peer() {
  Control& control = session_.control();
  while (session_.plan().wait == Wait::poll && !control.has_message() && !control.failed()) {
    for (int round = 0; round < 256; ++round) {
      for (Worker& worker : workers_) worker.poll();
    }
    if (session_.cpus().empty()) std::this_thread::yield();
  }
  return control.receive("done");
}

void Transfers::prepare(const Phase& phase) {
  for (Worker& worker : workers_) worker.prepare(phase);
  session_.meet({"ready"});
}

double Transfers::run() {
  run_workers();

  auto started = Clock::time_point::max();
  auto ended = Clock::time_point::min();
  for (const Worker& worker : workers_) {
    started = std::min(started, worker.started());
    ended = std::max(ended, worker.ended());
  }
  auto nanoseconds = static_cast<uint64_t>(std::chrono::nanoseconds(ended - started).count());
  session_.control().send({"done", {{"nanoseconds", nanoseconds}}});
  const Message peer = await_peer();
  if (session_.plan().both_ways) nanoseconds = std::max(nanoseconds, peer.at("nanoseconds"));
  if (session_.plan().check) {
    for (const Worker& worker : workers_) worker.verify_written();
    session_.meet({"checked"});
  }
  return static_cast<double>(nanoseconds) / 1e9;
}

void Transfers::disconnect() const {
  for (const Worker& worker : workers_) session_.disconnect(worker.endpoints());
  if (idle_) idle_->disconnect();
}

Row latency_row(const Plan& plan, const Phase& phase, const std::deque<Worker>& workers, uint64_t operations,
                double seconds, bool finished) {
  Histogram samples;
  double busy = 0;
  for (const Worker& worker : workers) {
    samples.merge(worker.round_trips());
    busy += finished ? seconds_between(worker.started(), worker.ended()) : seconds;
  }
  const double share = plan.ping_pong() ? 0.5 : 1;
  const auto count = static_cast<double>(operations);
  Row row{{"bytes", "bytes", static_cast<double>(phase.size)},
          {"operations", "operations", count},
          {"seconds", "", seconds, 3},
          {"mean_us", "mean us", busy * 1e6 / count * share, 3}};
  add_quantiles(row, samples, share);
  return row;
}

}  // namespace

Row stream_row(const Plan& plan, const Phase& phase, uint64_t operations, double seconds) {
  const auto count = static_cast<double>(operations * (plan.both_ways ? 2 : 1));
  const auto bytes = static_cast<double>(phase.size);
  return {{"bytes", "bytes", bytes},
          {"operations", "operations", count},
          {"window", "window", static_cast<double>(phase.window)},
          {"signal_every", "", static_cast<double>(phase.signal_every)},
          {"seconds", "", seconds, 3},
          {"mib_per_second", "MiB/s", count * bytes / seconds / (1 << 20), 2},
          {"operations_per_second", "operations/s", count / seconds}};
}

void measure_transfers(const Session& session, const Options& options, Report& report) {
  const Plan& plan = session.plan();
  Transfers transfers(session);
  Phase phase;
  Repetition test;
  test.lanes = plan.lanes();
  test.prepare = [&](uint64_t size, uint64_t count) {
    phase = options.phase(size, count);
    session.control().send(phase.encode());
    transfers.prepare(phase);
  };
  test.run = [&transfers] { return transfers.run(); };
  test.done = [&transfers] {
    uint64_t total = 0;
    for (const Worker& worker : transfers.workers()) total += worker.done();
    return total;
  };
  test.row = [&](uint64_t operations, double seconds, bool finished) {
    if (plan.test == Test::latency)
      return latency_row(plan, phase, transfers.workers(), operations, seconds, finished);
    // Only the end of a run tells how far the server has come.
    return plan.both_ways && !finished ? Row{} : stream_row(plan, phase, operations, seconds);
  };
  sweep(options, test, report);
  session.control().send({"end"});
  transfers.disconnect();
}

void serve_transfers(const Session& session) {
  Transfers transfers(session);
  for (Message order; (order = session.control().receive()).kind != "end";) {
    transfers.prepare(Phase::decode(order, session.plan()));
    transfers.run();
  }
  transfers.disconnect();
}

}  // namespace redat::datperf
