// Progress with no calls, many threads, and what an idle process costs.
#include "tests/support/fixture.h"

#include <unistd.h>

#include <atomic>

#include "tests/support/usage.h"

namespace redat::test {
namespace {

using Progress = TwoSides;

constexpr size_t kSizes[] = {8, 64, 4 * kKiB, 256 * kKiB};
constexpr int kRounds = 12;

// Call it on sight of the last word. A device places packets in order, but not the bytes within a packet.
void require_placed(const Place& place, const Buffer& sink, uint64_t seed, Where where = {}) {
  const size_t last_packet = place.is_verbs() ? std::min(sink.size, 4 * kKiB) : 0;
  require(sink.first(sink.size - last_packet).holds(seed), "the last word landed last", where);
  eventually(
      "the last packet lands", [&] { return sink.holds(seed); }, where);
}

// NetPIPE's loop: each side learns of a message by spinning on its last word, which it clears on sight.
// Between a suppressed post and that sight it makes no call.
void bounce(const Channel& other, const Place& place, Side& side, const Endpoint& endpoint, bool serves,
            bool by_send) {
  for (const size_t size : kSizes) {
    const Buffer sink = side.buffer(size);
    const Buffer sources = side.buffer(2 * size);
    other.put(sink.remote());
    const auto remote = other.get<DAT_RMR_TRIPLET>();
    const auto put = [&](int round) {
      const Buffer source = sources.part(round % 2, size).fill(round);
      if (by_send) {
        endpoint.send(source, 0, DAT_COMPLETION_SUPPRESS_FLAG);
      } else {
        endpoint.write(source, remote, 0, DAT_COMPLETION_SUPPRESS_FLAG);
      }
    };
    for (int round = 1; round <= kRounds; ++round) {
      if (by_send) endpoint.recv(sink, round);
      if (serves) put(round);
      const uint64_t seen = sink.spin_on_last_word();
      require_placed(place, sink, round);
      require(seen == sink.last_word(), "the last word landed whole");
      sink.set_last_word(0);
      if (by_send) endpoint.received(round);
      if (!serves) put(round);
    }
    other.signal();
    other.await();
    require(sink.last_word() == 0, "the last word landed once");
  }
}

template <bool kBySend>
void return_each_ball(Parent& parent) {
  Side side(parent.place);
  const Endpoint endpoint = side.endpoint();
  parent.accept(side, endpoint);
  bounce(parent, parent.place, side, endpoint, false, kBySend);
}

TEST_P(Progress, WritesLandWhileBothSidesSpinOnMemory) {
  Peer peer(target.far, return_each_ball<false>);
  client = a.endpoint();
  peer.connect(client);
  bounce(peer, target.near, a, client, true, false);
  peer.finish();
}

TEST_P(Progress, SendsLandWhileBothSidesSpinOnMemory) {
  Peer peer(target.far, return_each_ball<true>);
  client = a.endpoint();
  peer.connect(client);
  bounce(peer, target.near, a, client, true, true);
  peer.finish();
}

TEST_P(Progress, ALongQueueDrainsAfterTheLastCall) {
  constexpr int kCount = 100;
  connect();
  for (const size_t size : {size_t{16}, 40 * kKiB}) {
    const Buffer source = a.buffer(kCount * size).fill(1);
    const Buffer sink = b.buffer(source.size);
    for (int id = 0; id < kCount; id += 2) server.recv(sink.part(id, size), id);
    // Both sides have just been polling, which is when a provider is tempted to leave the work to them.
    for (DAT_EVENT event; DAT_EVD_HANDLE evd : {client.request_evd, server.recv_evd}) {
      for (int i = 0; i < 100; ++i) dat_evd_dequeue(evd, &event);
    }
    for (int id = 0; id < kCount; id += 2) {
      client.send(source.part(id, size), id, DAT_COMPLETION_SUPPRESS_FLAG);
      client.write(source.part(id + 1, size), sink.part(id + 1, size).remote(), id,
                   DAT_COMPLETION_SUPPRESS_FLAG);
    }
    sink.spin_on_last_word();
    require_placed(target.far, sink, 1);
    client.write({}, sink.remote(), 1);
    client.completed(1);
  }
}

TEST_P(Progress, AWaitingSendAndAReadLandAfterTheLastCall) {
  connect();
  for (const size_t size : kSizes) {
    const Buffer source = a.buffer(size).fill(1);
    const Buffer message = b.buffer(size);
    client.send(source, 1);
    std::this_thread::sleep_for(5ms);
    server.recv(message, 2);
    message.spin_on_last_word();
    require_placed(target.far, message, 1);

    const Buffer copy = a.buffer(size);
    client.read(copy, message.remote(), 3);
    copy.spin_on_last_word();
    require_placed(target.near, copy, 1);
  }
}

TEST_P(Progress, AnAlignedLastWordIsNeverTorn) {
  connect();
  const Buffer sources[] = {a.buffer(3000).fill(1), a.buffer(3000).fill(2)};
  const Buffer sink = b.buffer(3000).fill(1);
  std::atomic<bool> finished = false;
  Worker watcher([&] {
    for (const auto deadline = Clock::now() + 4 * kPatience; !finished && Clock::now() < deadline;) {
      for (int i = 0; i < 1000; ++i) {
        const uint64_t seen = sink.last_word();
        REQUIRE(seen == sources[0].last_word() || seen == sources[1].last_word());
      }
      std::this_thread::yield();
    }
  });
  for (int id = 0; id < 400; ++id) {
    // A device cuts packets from the message's start, so unless that is aligned too, a cut can split the
    // word.
    const size_t alignment = target.is_verbs() ? 8 : 1;
    const size_t skip = id * 37 % 2993 / alignment * alignment;
    client.write(sources[id % 2].from(skip), sink.from(skip).remote(), id);
    if (id >= 50) client.completed(id - 50);
  }
  finished = true;
  watcher.join();
}

TEST_P(Progress, APeerThatMakesNoCallsServesReadsAndAtomics) {
  Peer peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    parent.accept(side, side.endpoint());
    parent.put(side.buffer(kMiB).fill(1).remote());
    parent.await();
  });
  client = a.endpoint();
  peer.connect(client);
  auto remote = peer.get<DAT_RMR_TRIPLET>();
  const Buffer copy = a.buffer(kMiB);
  client.read(copy, remote, 1);
  client.completed(1);
  HOLDS(copy.holds(1));
  if (a.attribute(DAT_IB_ATTR_FETCH_AND_ADD) == "TRUE") {
    const Buffer old = a.buffer(8);
    DAT_LMR_TRIPLET local = old.local();
    OK(dat_ib_post_fetch_and_add(client.handle, 1, &local, cookie(2), &remote, Endpoint::kPlain));
    client.completed(2);
    HOLDS(old.holds(1));
  }
  peer.signal();
  peer.finish();
}

TEST_P(Progress, TheSenderMayDieTheInstantItsSendCompletes) {
  for (const size_t size : {size_t{8}, kMiB}) {
    Peer peer(target.far, [](Parent& parent) {
      Side side(parent.place);
      const Endpoint endpoint = side.endpoint();
      parent.connect(endpoint);
      const auto remote = parent.get<DAT_RMR_TRIPLET>();
      const Buffer source = side.buffer(remote.segment_length).fill(1);
      endpoint.write(source, remote, 1, DAT_COMPLETION_SUPPRESS_FLAG);
      endpoint.send(source, 2);
      endpoint.completed(2);
      _exit(0);
    });
    const Buffer written = a.buffer(size);
    const Buffer message = a.buffer(size);
    client = a.endpoint();
    client.recv(message, 1);
    peer.accept(a, client);
    peer.put(written.remote());
    peer.finish();
    HOLDS(written.holds(1) && message.holds(1));
    client.received(1);
    expect_death(client);
  }
}

TEST_P(Progress, TheReceiverMayLeaveTheInstantItsReceiveCompletes) {
  for (int round = 0; round < 10; ++round) {
    connect();
    server.recv({}, 1);
    client.send({}, 2);
    server.received(1);
    if (round % 2 == 0) {
      server.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    } else {
      OK(dat_ep_free(server.handle));
    }
    client.completed(2);
    client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  }
}

TEST_P(Progress, ThreadsShareOneEndpoint) {
  constexpr int kThreads = 4;
  constexpr int kEach = 100;
  constexpr int kTotal = kThreads * kEach;
  connect({.depth = kTotal}, {.depth = kTotal});
  const Buffer source = a.buffer(kTotal * 8);
  const Buffer sink = b.buffer(kTotal * 8);
  in_parallel(kThreads + 2, [&](int thread) {
    if (thread < kThreads) {
      for (int id = thread * kEach; id < (thread + 1) * kEach; ++id) {
        source.part(id, 8).set_last_word(id);
        client.send(source.part(id, 8), id);
      }
      return;
    }
    // One thread reaps each side. Each poster's messages must come in its own order.
    std::vector<uint64_t> next(kThreads);
    for (int i = 0; i < kTotal; ++i) {
      uint64_t id = 0;
      if (thread == kThreads) {
        id = completion_of(next_event(client.request_evd)).user_cookie.as_64;
      } else {
        if (i == 0) {
          for (int slot = 0; slot < kTotal; ++slot) server.recv(sink.part(slot, 8), slot);
        }
        server.received(i);
        id = sink.part(i, 8).last_word();
      }
      REQUIRE(id % kEach == next.at(id / kEach)++);
    }
  });
}

TEST_P(Progress, ThreadsShareOneAdapter) {
  in_parallel(4, [&](int) {
    for (int round = 0; round < 5; ++round) {
      const Listener own = b.listen();
      const Endpoint active = a.endpoint();
      const Endpoint passive = b.endpoint();
      establish(active, own, passive);
      expect_delivery(a, active, b, passive);
      expect_delivery(b, passive, a, active);
      OK(dat_ep_free(active.handle));
      passive.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
      OK(dat_ep_free(passive.handle));
      OK(dat_psp_free(own.handle));
    }
  });
}

TEST_P(Progress, AnIdleProcessSleeps) {
  connect();
  expect_working();
  client.send({}, 1);  // Waiting for a receive is idle too.
  const auto expect_asleep = [&](const std::function<void()>& idle, Where where = {}) {
    std::this_thread::sleep_for(100ms);
    const auto cpu_before = cpu_time();
    const long switches_before = voluntary_switches();
    idle();
    // A thread that polled would take the whole time, and one on a short timer would wake hundreds of times.
    expect_true(cpu_time() - cpu_before < 100ms, "little CPU time", where);
    expect_true(voluntary_switches() - switches_before < 40, "few wake-ups", where);
  };
  expect_asleep([] { std::this_thread::sleep_for(400ms); });
  expect_asleep([&] {
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    GIVES(DAT_TIMEOUT_EXPIRED, dat_evd_wait(server.recv_evd, microseconds(400ms), 1, &event, &more));
  });
}

ON_EVERY_ADAPTER(Progress);

}  // namespace
}  // namespace redat::test
