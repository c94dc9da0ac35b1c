// Holds the calls of a ping-pong on shared memory to a budget of instructions, registry and C library
// included.
#include "tests/support/fixture.h"

#include <algorithm>

#include "tests/support/single_step.h"
#include "tools/compare/slow_timers.h"

namespace redat::test {
namespace {

enum Call { kPostReceive, kPostSend, kReceiveCompletion, kSendCompletion, kEmptyDequeue, kNone };

long library_instructions(const std::function<void()>& call) {
  const std::string program = library_at(reinterpret_cast<void*>(&next_event));
  return std::ranges::count_if(trace_of(call), [&](void* address) { return library_at(address) != program; });
}

class Instructions : public TwoSides {
 protected:
  // Two messages, with the traced call among the client's. Returns its instructions.
  long round_trip(Call traced) {
    long count = 0;
    const auto run = [&](Call call, const std::function<DAT_RETURN()>& step) {
      if (call == kNone || call != traced) return step();
      DAT_RETURN result = DAT_SUCCESS;
      count = library_instructions([&] { result = step(); }) - library_instructions([] {});
      return result;
    };
    DAT_EVENT event;
    const auto take = [&](Call call, DAT_EVD_HANDLE evd) {
      for (const auto deadline = Clock::now() + kPatience;
           run(call, [&] { return dat_evd_dequeue(evd, &event); }) != DAT_SUCCESS;)
        REQUIRE(Clock::now() < deadline);
    };
    constexpr auto kPlain = DAT_COMPLETION_DEFAULT_FLAG;
    // Two ranks would both be polling meanwhile.
    for (int poll = 0; poll < 32; ++poll) {
      expect_empty(client.recv_evd);
      dat_evd_dequeue(server.connect_evd, &event);
    }
    OK(run(kPostReceive, [&] { return dat_ep_post_recv(client.handle, 1, &near_, {}, kPlain); }));
    OK(dat_ep_post_recv(server.handle, 1, &far_, {}, kPlain));
    OK(run(kPostSend, [&] { return dat_ep_post_send(client.handle, 1, &near_, {}, kPlain); }));
    take(kNone, server.recv_evd);
    if (std::exchange(answered_, true)) take(kNone, server.request_evd);
    run(kEmptyDequeue, [&] { return dat_evd_dequeue(client.recv_evd, &event); });
    OK(dat_ep_post_send(server.handle, 1, &far_, {}, kPlain));
    take(kReceiveCompletion, client.recv_evd);
    take(kSendCompletion, client.request_evd);
    return count;
  }

  // The median, since a turn now and then has upkeep to do.
  long usual_cost(Call call) {
    std::vector<long> counts;
    for (int sample = 0; sample < 9; ++sample) {
      for (int trip = 0; trip < 300 + sample; ++trip) round_trip(kNone);
      counts.push_back(round_trip(call));
    }
    std::ranges::sort(counts);
    return counts[counts.size() / 2];
  }

  // Programs post their receives ahead, so the sender has heard of them.
  void post_spare_receive() {
    OK(dat_ep_post_recv(server.handle, 1, &far_, {}, DAT_COMPLETION_DEFAULT_FLAG));
  }

 private:
  DAT_LMR_TRIPLET near_ = a.buffer(8).local();
  DAT_LMR_TRIPLET far_ = b.buffer(8).local();
  bool answered_ = false;
};

TEST_P(Instructions, StayWithinTheirBudget) {
  connect();
  post_spare_receive();
  compare::timer_delay_seconds = 600;
  const std::tuple<Call, const char*, long> budgets[] = {{kPostReceive, "post a receive", 100},
                                                         {kPostSend, "post a send", 245},
                                                         {kReceiveCompletion, "receive completion", 570},
                                                         {kSendCompletion, "send completion", 95},
                                                         {kEmptyDequeue, "empty dequeue", 130}};
  for (const auto& [call, name, budget] : budgets) {
    const long cost = usual_cost(call);
    std::printf("%s: %ld instructions of %ld\n", name, cost, budget);
    expect_true(cost > 0 && cost <= budget, name);
  }
}

ON_EVERY_ADAPTER(Instructions);

}  // namespace
}  // namespace redat::test
