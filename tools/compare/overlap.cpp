// How long the last of a few writes takes to land, when their sender makes no call after posting them. Before
// each burst the sender keeps the library busy, as a program does between two spells of computing. Prints the
// median and the 99th percentile, in microseconds.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "tools/compare/end.h"
#include "tools/compare/pair.h"

namespace redat::compare {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kBursts = 100;
constexpr int kBusyWrites = 200;
constexpr size_t kMostWrites = 256;

struct Shared {
  std::atomic<DAT_CONN_QUAL> qualifier = 0;  // stored after the target
  DAT_RMR_TRIPLET target{};
  std::atomic<uint64_t> landed = 0;  // stored after the time
  Clock::time_point landed_at;
  std::atomic<bool> over = false;
};

void serve(End& end, Shared& shared) {
  const tools::Listener listener(end.adapter, end.connections);
  shared.target = end.region.remote(kMessage, kMessage);
  shared.qualifier = listener.qualifier();
  end.accept();
  end.await(DAT_CONNECTION_EVENT_ESTABLISHED);
  for (DAT_EVENT event; !shared.over; end.receives.dequeue(event)) {
    const uint64_t burst = std::atomic_ref(end.words[1]).load();
    if (burst == shared.landed) continue;
    shared.landed_at = Clock::now();
    shared.landed = burst;
  }
}

std::vector<double> send_bursts(End& end, Shared& shared, int writes) {
  while (shared.qualifier == 0) continue;
  end.endpoint.connect(end.adapter.address(), shared.qualifier, kPatience);
  end.await(DAT_CONNECTION_EVENT_ESTABLISHED);
  const auto reap = [&end](int count) {
    for (DAT_EVENT event; count > 0;) count -= end.requests.dequeue(event) ? 1 : 0;
  };
  std::vector<double> delays;
  for (uint64_t burst = 1; burst <= kBursts; ++burst) {
    for (int write = 0; write < kBusyWrites; ++write) {
      end.endpoint.post_write(end.out, shared.target, 0);
      reap(1);
    }
    end.words[2] = burst;
    DAT_LMR_TRIPLET last = end.region.local(2 * kMessage, kMessage);
    const Clock::time_point start = Clock::now();
    for (int write = 1; write <= writes; ++write)
      end.endpoint.post_write(write == writes ? last : end.out, shared.target, 0);
    while (shared.landed != burst) continue;
    delays.push_back(std::chrono::duration<double, std::micro>(shared.landed_at - start).count());
    reap(writes);
    end.words[0] = burst;
  }
  shared.over = true;
  return delays;
}

void measure(const std::string& adapter, int writes, std::array<unsigned, 2> cpus) {
  auto& shared = make_shared_with_child<Shared>();
  const Pair pair(cpus);
  std::vector<double> delays;
  {
    End end(adapter, kMostWrites);
    if (pair.client()) {
      delays = send_bursts(end, shared, writes);
    } else {
      serve(end, shared);
    }
  }
  pair.finish(0);
  std::ranges::sort(delays);
  std::printf("%.3f %.3f\n", delays[kBursts / 2], delays[kBursts * 99 / 100 - 1]);
}

}  // namespace
}  // namespace redat::compare

int main(int argc, char** argv) {
  using namespace redat::compare;
  return run_program(argc, argv, 2, "ADAPTER WRITES", [argv](std::array<unsigned, 2> cpus) {
    const int writes = std::stoi(argv[2]);
    if (writes <= 0 || writes > static_cast<int>(kMostWrites))
      throw std::runtime_error("WRITES is from 1 to 256");
    measure(argv[1], writes, cpus);
    return 0;
  });
}
