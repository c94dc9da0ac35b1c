// Two processes of several threads each make calls at random, checked against a model (modelled_endpoint.h).
// random_run.h has the settings.
#include "tests/support/fixture.h"

#include "tests/model/modelled_endpoint.h"

namespace redat::test {
namespace {

constexpr int kThreads = 3;
constexpr int kEndpoints = 8;

struct Plan {
  uint64_t seed;
  Contact own;
  Contact other;
  bool peers_die;
};

// One life of an adapter, from open to close.
class Episode {
 public:
  Episode(const Place& place, const Plan& plan, Tally& tally) : plan_(plan), side_(place) {
    const Visit visit(place);
    requests_ = side_.evd(DAT_EVD_CR_FLAG, 2 * kEndpoints);
    DAT_PSP_HANDLE psp = nullptr;
    OK(dat_psp_create(side_.ia, plan.own.qualifier, requests_, DAT_PSP_CONSUMER_FLAG, &psp));
    for (int i = 0; i < kEndpoints; ++i) endpoints_.emplace_back(side_, tally, plan.peers_die);
  }

  void run(Random& seeds) {
    const uint64_t seed = seeds();
    const auto end = Clock::now() + 50ms + seeds() % 400 * 1ms;
    in_parallel(kThreads, [&](int thread) {
      Random random(seed + thread);
      for (int steps = 0; steps < 100 || Clock::now() < end; ++steps) step(random);
    });
    if (seeds() % 2 == 0) {
      for (ModelledEndpoint& endpoint : endpoints_) endpoint.settle();
    }
    close_under_calls(seed);
  }

 private:
  ModelledEndpoint& any(Random& random) { return endpoints_[random() % kEndpoints]; }

  void step(Random& random) {
    ModelledEndpoint& endpoint = any(random);
    const uint64_t roll = random() % 1000;
    if (roll < 250) return endpoint.post_request(random);
    if (roll < 450) return endpoint.post_receive();
    if (roll < 750) return endpoint.reap();
    if (roll < 780) return endpoint.reap(1 + random() % 300);
    if (roll < 860) return answer_request(random);
    if (roll < 920) return endpoint.reset();
    if (roll < 935) return endpoint.connect(random, random() % 4 == 0 ? plan_.own : plan_.other);
    if (roll < 941)
      return endpoint.disconnect(roll % 2 == 0 ? DAT_CLOSE_ABRUPT_FLAG : DAT_CLOSE_GRACEFUL_FLAG);
    if (roll < 944) return replace(endpoint);
    meddle(endpoint.handle());
  }

  void answer_request(Random& random) {
    DAT_EVENT event{};
    if (dat_evd_dequeue(requests_, &event) != DAT_SUCCESS) return;
    REQUIRE(event.event_number == DAT_CONNECTION_REQUEST_EVENT);
    DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
    bool accepted = false;
    for (int tries = 0; tries < kEndpoints && !accepted; ++tries)
      accepted = any(random).accept(random, request);
    if (!accepted) OK(dat_cr_reject(request, 0, nullptr));
    REQUIRE(DAT_GET_TYPE(dat_cr_reject(request, 0, nullptr)) == DAT_INVALID_HANDLE);
  }

  static void replace(ModelledEndpoint& endpoint) {
    const Endpoint old{endpoint.handle()};
    endpoint.replace();
    if (endpoint.handle() == old.handle) return;  // Another thread is at it.
    REQUIRE(DAT_GET_TYPE(old.try_send({}, 0)) == DAT_INVALID_HANDLE);
    REQUIRE(DAT_GET_TYPE(dat_ep_free(old.handle)) == DAT_INVALID_HANDLE);
  }

  // Calls that change nothing, made with no regard for what other threads do to the handle.
  static void meddle(DAT_EP_HANDLE handle) {
    DAT_EP_PARAM param{};
    DAT_CONTEXT context{};
    for (const DAT_RETURN result :
         {dat_ep_query(handle, DAT_EP_FIELD_ALL, &param), dat_get_consumer_context(handle, &context)}) {
      if (result != DAT_SUCCESS && DAT_GET_TYPE(result) != DAT_INVALID_HANDLE) fail(describe(result));
    }
    REQUIRE(DAT_GET_TYPE(dat_evd_free(handle)) == DAT_INVALID_HANDLE);
  }

  void close_under_calls(uint64_t seed) {
    std::atomic<bool> closing = true;
    in_parallel(kThreads, [&](int thread) {
      if (thread == 0) {
        std::this_thread::sleep_for(seed % 500 * 1us);
        const DAT_RETURN result = dat_ia_close(std::exchange(side_.ia, nullptr), DAT_CLOSE_ABRUPT_FLAG);
        closing = false;
        OK(result);
        return;
      }
      for (Random random(seed - thread); closing; std::this_thread::yield()) {
        const Endpoint endpoint{any(random).handle()};
        meddle(endpoint.handle);
        endpoint.try_send({}, 0,
                          DAT_COMPLETION_UNSIGNALLED_FLAG);  // Always refused: the peer must see no stray.
        DAT_EVENT event{};
        DAT_COUNT more = 0;
        dat_evd_wait(requests_, 100, 1, &event, &more);
      }
    });
  }

  const Plan& plan_;
  Side side_;
  DAT_EVD_HANDLE requests_ = nullptr;
  std::deque<ModelledEndpoint> endpoints_;
};

void run_episodes(const Place& place, const Plan& plan, Tally& tally, const std::function<bool()>& finished) {
  for (Random seeds(plan.seed); !finished();) Episode(place, plan, tally).run(seeds);
}

void run_peer(Parent& parent) {
  Tally tally;
  run_episodes(parent.place, parent.get<Plan>(), tally, [&] { return parent.has_input(); });
}

class RandomCalls : public OnTarget {
 protected:
  void run(bool peers_die) {
    const auto [seed, length] = RandomRun();
    const Plan plan{seed, Side(target.near).vacant(), Side(target.far).vacant(), peers_die};
    const auto end = Clock::now() + length;
    Random random(~seed);
    std::optional<Peer> peer;
    const auto start_peer = [&] {
      peer.emplace(target.far, run_peer);
      peer->put(Plan{random(), plan.other, plan.own, peers_die});
    };
    start_peer();

    Tally tally;
    std::atomic<bool> stop = false;
    Worker own([&] {
      // A slow machine runs on until it too has done something.
      const auto enough = [&] { return tally.connections >= 10 && tally.checked_transfers >= 50; };
      try {
        run_episodes(target.near, plan, tally, [&] { return stop || (Clock::now() > end && enough()); });
      } catch (...) {
        stop = true;
        throw;
      }
      stop = true;
    });
    // The peer never speaks, so input means that it has failed.
    while (!stop && Clock::now() < end + 4 * kPatience && !peer->has_input(random() % 600 * 1ms)) {
      if (!peers_die) continue;
      if (random() % 3 != 0) {
        peer->stop();
        std::this_thread::sleep_for(random() % 100 * 1ms);
      }
      random() % 2 == 0 ? start_peer() : peer->resume();
    }
    const bool ran_its_course = stop.exchange(true);
    own.join();
    if (!peer->has_input()) peer->signal();
    peer->finish();
    HOLDS(ran_its_course);
    tally.print(GetParam());
  }
};

TEST_P(RandomCalls, AmongLivingPeers) { run(false); }
TEST_P(RandomCalls, WithKillsAndStops) { run(true); }

ON_EVERY_ADAPTER(RandomCalls);

}  // namespace
}  // namespace redat::test
