// The rate test with --one-process: each thread drives both ends of a connection, so n threads need n CPUs.
#include <deque>
#include <future>

#include "tools/common/process.h"
#include "tools/datperf/benchmarks.h"
#include "tools/datperf/buffers.h"
#include "tools/datperf/pacing.h"
#include "tools/datperf/pattern.h"

namespace redat::datperf {
namespace {

// One thread's connection, with an EVD for each end.
class alignas(128) Loop {
 public:
  Loop(const tools::Adapter& adapter, const Options& options, uint64_t index);

  void prepare(const Phase& phase);
  void run(const Phase& phase);
  // Messages of this phase that have arrived; any thread may ask.
  uint64_t done() const { return done_.load(std::memory_order_relaxed); }

 private:
  DAT_EVENT expect(DAT_EVENT_NUMBER wanted) const;
  void post(const Phase& phase);
  bool reap(const Phase& phase);
  // The outgoing slots come first, and then the incoming ones.
  size_t offset(const Phase& phase, uint64_t sequence, bool incoming) const {
    return (incoming ? plan_.area : 0) + (plan_.check ? sequence % phase.slots(plan_) * phase.stride() : 0);
  }

  const Plan plan_;
  const std::chrono::seconds timeout_;
  const uint64_t index_;
  const Memory memory_;
  const tools::Region region_;
  const tools::Evd connections_;
  const tools::Evd sends_;
  const tools::Evd receives_;
  const tools::Endpoint sender_;
  const tools::Endpoint receiver_;

  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  uint64_t next_signal_ = 0;
  uint64_t receives_posted_ = 0;
  std::atomic<uint64_t> done_ = 0;
};

Loop::Loop(const tools::Adapter& adapter, const Options& options, uint64_t index)
    : plan_(options.plan),
      timeout_(options.timeout_seconds),
      index_(index),
      memory_(heap_memory(2 * plan_.area)),
      region_(adapter, memory_.get(), 2 * plan_.area),
      connections_(adapter, 8, static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG)),
      sends_(adapter, plan_.depth + 1, DAT_EVD_DTO_FLAG),
      receives_(adapter, Phase{.window = plan_.depth}.receives() + 1, DAT_EVD_DTO_FLAG),
      sender_(adapter, sends_, sends_, connections_, {.receives = 1, .requests = plan_.depth}),
      receiver_(adapter, receives_, receives_, connections_,
                {.receives = Phase{.window = plan_.depth}.receives(), .requests = 1}) {
  const tools::Listener listener(adapter, connections_);
  sender_.connect(adapter.address(), listener.qualifier(), timeout_);
  receiver_.accept(expect(DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data.cr_handle);
  for (int end = 0; end < 2; ++end) expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

DAT_EVENT Loop::expect(DAT_EVENT_NUMBER wanted) const {
  DAT_EVENT event;
  const bool came = connections_.wait(event, timeout_);
  if (came && event.event_number == wanted) return event;
  throw LinkError("cannot connect the adapter to itself: " +
                  (came ? tools::describe(event.event_number) : "no answer"));
}

void Loop::post(const Phase& phase) {
  const uint64_t receives = std::min(done() + phase.receives(), phase.count);
  for (; receives_posted_ < receives; ++receives_posted_) {
    DAT_LMR_TRIPLET local = region_.local(offset(phase, receives_posted_, true), phase.size);
    receiver_.post_recv(local, 0);
  }
  for (const uint64_t sends = std::min(completed_ + phase.window, receives); posted_ < sends;) {
    const size_t start = offset(phase, posted_, false);
    if (plan_.check) fill_pattern({memory_.get() + start, phase.size}, index_, posted_);
    const bool signalled = ++posted_ == next_signal_;
    if (signalled) next_signal_ = std::min(posted_ + phase.signal_every, phase.count);
    DAT_LMR_TRIPLET local = region_.local(start, phase.size);
    sender_.post_send(local, posted_, signalled ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG);
  }
}

// False if both EVDs were empty.
bool Loop::reap(const Phase& phase) {
  const uint64_t before = done() + completed_;
  DAT_EVENT event;
  const DAT_DTO_COMPLETION_EVENT_DATA& completion = event.event_data.dto_completion_event_data;
  while (receives_.dequeue(event)) {
    if (completion.status != DAT_DTO_SUCCESS) throw_transfer_error(event);
    if (plan_.check) {
      in_range("a message's length", completion.transfered_length, phase.size, phase.size);
      verify_pattern({memory_.get() + offset(phase, done(), true), phase.size}, index_, done());
    }
    done_.store(done() + 1, std::memory_order_relaxed);
  }
  while (sends_.dequeue(event)) {
    if (completion.status != DAT_DTO_SUCCESS) throw_transfer_error(event);
    completed_ = completion.user_cookie.as_64;
  }
  return done() + completed_ != before;
}

void Loop::prepare(const Phase& phase) {
  done_ = posted_ = completed_ = receives_posted_ = 0;
  next_signal_ = std::min(phase.signal_every, phase.count);
}

void Loop::run(const Phase& phase) {
  while (completed_ < phase.count || done() < phase.count) {
    post(phase);
    if (reap(phase)) continue;
    for (const auto deadline = Clock::now() + timeout_; !reap(phase);) {
      if (Clock::now() > deadline)
        throw std::runtime_error("nothing completed for " + std::to_string(timeout_.count()) + " s");
    }
  }
}

// The seconds from the first thread's start to the last one's end.
double run_loops(std::deque<Loop>& loops, const Phase& phase, std::span<const unsigned> cpus) {
  std::vector<std::future<std::pair<Clock::time_point, Clock::time_point>>> threads;
  threads.reserve(loops.size());
  for (size_t index = 0; index < loops.size(); ++index) {
    threads.push_back(std::async(std::launch::async, [&, index] {
      if (!cpus.empty()) tools::pin_to(cpus.subspan(index % cpus.size(), 1));
      const auto start = Clock::now();
      loops[index].run(phase);
      return std::pair{start, Clock::now()};
    }));
  }
  auto started = Clock::time_point::max();
  auto ended = Clock::time_point::min();
  for (auto& thread : threads) {
    const auto [start, end] = thread.get();
    started = std::min(started, start);
    ended = std::max(ended, end);
  }
  return seconds_between(started, ended);
}

}  // namespace

void measure_in_one_process(const tools::Adapter& adapter, const Options& options, Report& report) {
  std::deque<Loop> loops;
  for (uint64_t index = 0; index < options.plan.threads; ++index) loops.emplace_back(adapter, options, index);
  Phase phase;
  Repetition test;
  test.lanes = loops.size();
  test.prepare = [&](uint64_t size, uint64_t count) {
    phase = options.phase(size, count);
    for (Loop& loop : loops) loop.prepare(phase);
  };
  test.run = [&] { return run_loops(loops, phase, options.cpus); };
  test.done = [&loops] {
    uint64_t total = 0;
    for (const Loop& loop : loops) total += loop.done();
    return total;
  };
  test.row = [&](uint64_t operations, double seconds, bool) {
    return stream_row(options.plan, phase, operations, seconds);
  };
  sweep(options, test, report);
}

}  // namespace redat::datperf
