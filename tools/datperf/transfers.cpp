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

  // The seconds from the first post to the last completion.
  double run(const Phase& phase);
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

double Transfers::run(const Phase& phase) {
  for (Worker& worker : workers_) worker.prepare(phase);
  session_.meet({"ready"});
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

Row latency_row(const Plan& plan, const Phase& phase, const std::deque<Worker>& workers, double seconds) {
  Histogram samples;
  double busy = 0;
  for (const Worker& worker : workers) {
    samples.merge(worker.round_trips());
    busy += seconds_between(worker.started(), worker.ended());
  }
  const double share = plan.ping_pong() ? 0.5 : 1;
  const auto count = static_cast<double>(phase.count * plan.lanes());
  Row row{{"bytes", "bytes", static_cast<double>(phase.size)},
          {"operations", "operations", count},
          {"seconds", "", seconds, 3},
          {"mean_us", "mean us", busy * 1e6 / count * share, 3}};
  add_quantiles(row, samples, share);
  return row;
}

}  // namespace

Row stream_row(const Plan& plan, const Phase& phase, double seconds) {
  const auto count = static_cast<double>(phase.count * plan.lanes() * (plan.both_ways ? 2 : 1));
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
  const auto done = [&transfers] {
    uint64_t total = 0;
    for (const Worker& worker : transfers.workers()) total += worker.done();
    return total;
  };
  for (const uint64_t size : options.sizes) {
    Phase phase;
    double seconds = 0;
    warm_up_and_measure(options, [&](uint64_t count) {
      phase = options.phase(size, count);
      const Progress progress(options, std::to_string(size) + " bytes", count * plan.lanes(), done);
      session.control().send(phase.encode());
      return seconds = transfers.run(phase);
    });
    report.add(plan.test == Test::latency ? latency_row(plan, phase, transfers.workers(), seconds)
                                          : stream_row(plan, phase, seconds));
  }
  session.control().send({"end"});
  transfers.disconnect();
}

void serve_transfers(const Session& session) {
  Transfers transfers(session);
  for (Message order; (order = session.control().receive()).kind != "end";) {
    transfers.run(Phase::decode(order, session.plan()));
  }
  transfers.disconnect();
}

}  // namespace redat::datperf
