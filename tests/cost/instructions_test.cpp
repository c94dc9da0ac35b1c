// Holds the calls of a ping-pong to a budget of instructions. The registry and the C library count, and a
// device's driver does not.
#include "tests/support/fixture.h"

#include <algorithm>
#include <map>

#include "tests/support/single_step.h"
#include "tools/compare/slow_timers.h"

namespace redat::test {
namespace {

enum Call { kPostReceive, kPostSend, kReceiveCompletion, kSendCompletion, kEmptyDequeue, kNone };

long library_instructions(const std::function<void()>& call) {
  const std::string program = library_at(reinterpret_cast<void*>(&next_event));
  bool in_driver = false;
  return std::ranges::count_if(trace_of(call), [&](void* address) {
    const std::string library = library_at(address);
    in_driver =
        library.find("-rdmav") != std::string::npos || (in_driver && !library.starts_with("libredat"));
    return library != program && !in_driver;
  });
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
    run(kEmptyDequeue, [&] { return dat_evd_dequeue(client.recv_evd, &event); });
    OK(run(kPostReceive, [&] { return dat_ep_post_recv(client.handle, 1, &near_, {}, kPlain); }));
    OK(dat_ep_post_recv(server.handle, 1, &far_, {}, kPlain));
    OK(run(kPostSend, [&] { return dat_ep_post_send(client.handle, 1, &near_, {}, kPlain); }));
    take(kNone, server.recv_evd);
    if (std::exchange(answered_, true)) take(kNone, server.request_evd);
    OK(dat_ep_post_send(server.handle, 1, &far_, {}, kPlain));
    take(kReceiveCompletion, client.recv_evd);
    take(kSendCompletion, client.request_evd);
    return count;
  }

  // The median, since a turn now and then has upkeep to do.
  long usual_cost(Call call) {
    std::vector<long> counts;
    for (int sample = 0; sample < 9; ++sample) {
      for (int trip = 0; trip < (sample == 0 ? 300 : 16 + sample); ++trip) round_trip(kNone);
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
  constexpr std::array kNames{"post a receive", "post a send", "receive completion", "send completion",
                              "empty dequeue"};
  // On soft-RoCE a post of a send is a system call, and 70 of its instructions hold off cancellation.
  const std::map<std::string, std::array<long, kNone>> budgets{{"redat-shm", {100, 235, 510, 88, 115}},
                                                               {"redat-verbs-ib0", {130, 236, 350, 88, 145}}};
  for (const Call call : {kPostReceive, kPostSend, kReceiveCompletion, kSendCompletion, kEmptyDequeue}) {
    const char* const name = kNames.at(call);
    const long budget = budgets.at(GetParam()).at(call);
    const long cost = usual_cost(call);
    std::printf("%s: %ld instructions of %ld\n", name, cost, budget);
    expect_true(cost > 0 && cost <= budget, name);
  }
}

ON_EVERY_ADAPTER(Instructions);

}  // namespace
}  // namespace redat::test
