// Threads that share an adapter get a lock each, and nothing but speed shows it.
#include "tests/support/fixture.h"

#include <atomic>
#include <list>

#include "tests/support/usage.h"

namespace redat::test {
namespace {

constexpr int kThreads = 3;

// A connection with both ends on one adapter, and one thread's traffic on it.
struct Lane {
  Lane(Side& side, const Listener& listener, DAT_EVD_HANDLE connect_evd = nullptr)
      : near(side.endpoint()),
        far(side.endpoint({.connect_evd = connect_evd})),
        source(side.buffer(64 * kKiB)),
        sink(side.buffer(64 * kKiB)) {
    establish(near, listener, far);
  }

  void exchange() {
    const size_t size = ++rounds % 16 == 0 ? source.size : 64;
    far.recv(sink, rounds);
    near.send(source.first(size).fill(rounds), rounds);
    for (int poll = 0; poll < 20; ++poll) expect_empty(far.request_evd);
    far.received(rounds);
    near.completed(rounds);
    REQUIRE(sink.first(size).holds(rounds));
  }

  Endpoint near, far;
  Buffer source, sink;
  uint64_t rounds = 0;
};

class Shards : public OnTarget {
 protected:
  void SetUp() override {
    if (target.is_verbs()) GTEST_SKIP() << "a device has one shard";
    side.emplace(target.far);
    listener = side->listen();
    for (int index = 0; index < kThreads; ++index) lanes.emplace_back(*side, listener);
  }

  // Runs `meanwhile` beside traffic on every lane, until there are further shards. Each has four descriptors.
  void contend(const std::function<void()>& meanwhile = [] {}) {
    const size_t before = open_descriptors().size();
    std::atomic<bool> done = false;
    std::list<Worker> workers;
    for (Lane& lane : lanes) {
      workers.emplace_back([&] {
        while (!done) lane.exchange();
      });
    }
    try {
      eventually("a shard is added", [&] { return meanwhile(), open_descriptors().size() >= before + 4; });
      for (const auto until = Clock::now() + 4 * kQuiet; Clock::now() < until;) meanwhile();
    } catch (...) {
      done = true;
      throw;
    }
    done = true;
    for (Worker& worker : workers) worker.join();
  }

  std::optional<Side> side;
  Listener listener;
  std::vector<Lane> lanes;
};

TEST_P(Shards, TrafficGoesOnWhileLmrsComeAndGo) {
  Buffer scratch{side->allocate(4 * kKiB), 4 * kKiB};
  contend([&] {
    OK(side->try_register(scratch));
    OK(dat_lmr_free(scratch.lmr));
  });
}

TEST_P(Shards, AWaiterFollowsItsEvd) {
  std::vector<Endpoint> idle;
  std::list<Worker> waiters;
  for (const Lane& lane : lanes) {
    // It shares an EVD with the lane, and so moves with it.
    const Endpoint passive = side->endpoint({.request_evd = lane.far.request_evd});
    establish(idle.emplace_back(side->endpoint()), listener, passive);
    passive.recv({}, 7);
    waiters.emplace_back([passive] { passive.received(7); });
  }
  contend();
  for (const Endpoint& active : idle) active.send({}, 0);
  for (Worker& waiter : waiters) waiter.join();
}

TEST_P(Shards, AWaiterThatIsMovingStillEndsAsUnwaitable) {
  contend();
  for (const Lane& lane : lanes) {
    DAT_EVD_HANDLE evd = lane.far.recv_evd;
    DAT_EVENT event;
    Worker waiter([evd] {
      DAT_EVENT none;
      DAT_COUNT more = 0;
      SAME(DAT_GET_SUBTYPE(dat_evd_wait(evd, microseconds(kPatience), 1, &none, &more)),
           DAT_INVALID_STATE_EVD_UNWAITABLE);
    });
    eventually("it waits", [&] { return DAT_GET_TYPE(dat_evd_dequeue(evd, &event)) == DAT_INVALID_STATE; });
    side->endpoint({.recv_evd = evd, .srq = side->srq(1)});  // which takes the EVD to the main shard
    OK(dat_evd_set_unwaitable(evd));
    OK(dat_evd_clear_unwaitable(evd));
    waiter.join();
  }
}

TEST_P(Shards, ConnectionsEndAndBeginAgain) {
  contend();
  for (Lane& lane : lanes) {
    lane.far.recv(lane.sink, 0);
    lane.near.write(lane.source.first(8), {8, 8, 1}, 0);
    expect_done(lane.near.request_evd, 0, DAT_DTO_ERR_REMOTE_ACCESS);
    expect_flushed(lane.far.recv_evd, 0);
    for (const Endpoint& end : {lane.near, lane.far}) {
      end.expect(DAT_CONNECTION_EVENT_BROKEN);
      OK(dat_ep_reset(end.handle));
    }
    establish(lane.near, listener, lane.far);
    lane.exchange();
  }
}

TEST_P(Shards, HandshakesComeAndGoOnEvdsThatThreadsPoll) {
  contend();
  std::atomic<bool> done = false;
  std::list<Worker> workers;
  for (Lane& lane : lanes) {
    workers.emplace_back([&] {
      while (!done) lane.exchange();
    });
  }
  // Each shares one EVD with a lane, on which it never completes anything.
  const auto beside = [&](int round) {
    return side->endpoint({.request_evd = lanes[round % kThreads].far.request_evd});
  };
  Worker([&] {
    const std::shared_ptr<void> stop(nullptr, [&](void*) { done = true; });
    for (int round = 0; round < 30; ++round) {
      const Endpoint refused = beside(round);
      refused.recv({}, 1);
      refused.connect(listener);
      OK(dat_cr_reject(expect_request(listener.evd), 0, nullptr));
      refused.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
      expect_flushed(refused.recv_evd, 1);

      const Endpoint active = beside(round), passive = beside(round + 1);
      passive.recv({}, 2);
      establish(active, listener, passive);
      active.send({}, 0, DAT_COMPLETION_SUPPRESS_FLAG);
      passive.received(2);
      for (const Endpoint& end : {refused, passive, active}) OK(dat_ep_free(end.handle));
    }
  }).join();
  for (Worker& worker : workers) worker.join();
}

TEST_P(Shards, AnEndpointMayJoinEvdsOfTwoAndAnEvdMayGetACno) {
  contend();
  const Endpoint joined =
      side->endpoint({.recv_evd = lanes[0].near.recv_evd, .request_evd = lanes[1].near.recv_evd});
  const Endpoint passive = side->endpoint();
  establish(joined, listener, passive);
  expect_delivery(*side, joined, *side, passive);
  expect_delivery(*side, passive, *side, joined);

  DAT_CNO_HANDLE cno = side->cno();
  OK(dat_evd_modify_cno(lanes[2].far.recv_evd, cno));
  lanes[2].far.recv({}, 0);
  lanes[2].near.send({}, 0);
  DAT_EVD_HANDLE triggered = nullptr;
  OK(dat_cno_wait(cno, microseconds(kPatience), &triggered));
  SAME(triggered, lanes[2].far.recv_evd);
}

ON_EVERY_ADAPTER(Shards);

}  // namespace
}  // namespace redat::test
