// Peers that are killed or stopped.
#include "tests/support/fixture.h"

#include <unistd.h>

#include <random>

namespace redat::test {
namespace {

constexpr size_t kLarge = 2 * kMiB;

// Connects, publishes a buffer, and then makes no call until told to take one message.
void sit_connected(Parent& parent) {
  Side side(parent.place);
  const Endpoint endpoint = side.endpoint();
  const Buffer buffer = side.buffer(kLarge);
  parent.accept(side, endpoint);
  parent.put(buffer.remote());
  parent.await();
  endpoint.recv(buffer, 1);
  endpoint.received(1);
  REQUIRE(buffer.holds(1));
  parent.await();
}

// For each buffer that it is given, connects and writes or sends into it until the connection ends.
void flood(Parent& parent) {
  Side side(parent.place);
  const Buffer source = side.buffer(kLarge).fill(1);
  for (;;) {
    const Endpoint endpoint = side.endpoint();
    parent.connect(endpoint);
    const auto remote = parent.get<DAT_RMR_TRIPLET>();
    const bool by_send = parent.get<bool>();
    do {
      if (by_send) {
        endpoint.send(source.first(remote.segment_length), 0);
      } else {
        endpoint.write(source.first(remote.segment_length), remote, 0);
      }
    } while (expect_returned(endpoint.request_evd, 0, 1) == 1);
    endpoint.expect_final();
    OK(dat_ep_free(endpoint.handle));
    parent.signal();
  }
}

class PeerFailure : public TwoSides {
 protected:
  DAT_RMR_TRIPLET connect_to(const Peer& peer, const EndpointOptions& options = {}) {
    client = a.endpoint(options);
    peer.connect(client);
    return peer.get<DAT_RMR_TRIPLET>();
  }

  // Returns once data from the flooding peer is arriving in the sink.
  void start_flood(const Peer& peer, const Buffer& sink, bool by_send) {
    client = a.endpoint();
    for (int id = 0; by_send && id < kFloodReceives; ++id) client.recv(sink, id);
    peer.accept(a, client);
    peer.put(sink.remote());
    peer.put(by_send);
    sink.spin_on_last_word();
    std::this_thread::sleep_for(random_() % 2000 * 1us);
  }

  static constexpr int kFloodReceives = 100;

 private:
  std::mt19937 random_{1};
};

TEST_P(PeerFailure, AKillReturnsEachCookieOnceAndSparesOtherEndpoints) {
  constexpr int kCount = 100;
  Peer peer(target.far, sit_connected);
  const EndpointOptions shared{.recv_evd = a.evd(DAT_EVD_DTO_FLAG), .request_evd = a.evd(DAT_EVD_DTO_FLAG)};
  connect_to(peer, shared);
  const Endpoint doomed = client;
  connect(shared);
  const Buffer buffer = a.buffer(10 * kKiB);
  for (int id = 0; id < kCount; ++id) {
    doomed.recv(buffer, id);
    doomed.send(buffer, id);
  }
  peer.kill();
  expect_death(doomed);
  SAME(doomed.state(), DAT_EP_STATE_DISCONNECTED);
  expect_flushed(doomed.recv_evd, 0, kCount);
  SAME(expect_returned(doomed.request_evd, 0, kCount), 0);
  doomed.expect_silence();
  expect_working();
}

// The receiver polls, so its acknowledgement waits for a reply to ride on.
TEST_P(PeerFailure, ASendSucceedsIfAndOnlyIfItWasReceivedBeforeAnExit) {
  if (target.is_verbs()) GTEST_SKIP() << "a device acknowledges by itself";
  enum class Receive { announced, late, after_the_sends, none };
  for (const Receive receive :
       {Receive::announced, Receive::late, Receive::late, Receive::after_the_sends, Receive::none}) {
    Peer peer(target.far, [](Parent& parent) {
      Side side(parent.place);
      const Endpoint endpoint = side.endpoint();
      const auto when = parent.get<Receive>();
      const bool receives = when != Receive::none;
      parent.accept(side, endpoint);
      if (when == Receive::announced) endpoint.recv({}, 1);
      endpoint.write({}, {}, 0);  // its frame tells of the receives so far
      endpoint.completed(0);
      if (when == Receive::late) endpoint.recv({}, 1);
      const auto until = Clock::now() + (receives ? Clock::duration(kPatience) : kQuiet);
      DAT_EVENT event;
      for (int poll = 0; poll < 100; ++poll) expect_empty(endpoint.recv_evd);
      parent.signal();
      if (when == Receive::after_the_sends) {
        parent.await();
        for (int poll = 0; poll < 1000; ++poll) expect_empty(endpoint.recv_evd);
        endpoint.recv({}, 1);
      }
      while (dat_evd_dequeue(endpoint.recv_evd, &event) != DAT_SUCCESS && Clock::now() < until) continue;
      _exit(0);
    });
    peer.put(receive);
    client = a.endpoint();
    peer.connect(client);
    peer.await();
    client.send({}, 1);
    // Only this receiver is sure to read a second send. An exit with input unread is a reset, which tells
    // nothing.
    const bool sends_two = receive == Receive::after_the_sends;
    if (sends_two) {
      client.send({}, 2);
      peer.signal();
    }
    peer.finish();
    SAME(expect_returned(client.request_evd, 1, sends_two ? 2 : 1), receive != Receive::none ? 1 : 0);
  }
}

TEST_P(PeerFailure, AKillInTheMiddleOfOurTransfersGivesOneFinalEvent) {
  const Buffer buffer = a.buffer(kLarge);
  for (const bool reads : {false, true}) {
    Peer peer(target.far, sit_connected);
    const DAT_RMR_TRIPLET remote = connect_to(peer);
    Worker killer([&] { peer.kill(); });
    constexpr int kBatch = 8;
    const auto deadline = Clock::now() + kPatience;
    do {
      require(Clock::now() < deadline, "the transfers fail");
      for (int id = 0; id < kBatch; ++id) {
        const Buffer part = buffer.first(id % 2 == 0 ? kLarge : 8);
        reads ? client.read(part, remote, id) : client.write(part, remote, id);
      }
    } while (expect_returned(client.request_evd, 0, kBatch) == kBatch);
    killer.join();
    expect_death(client);
    client.expect_silence();
  }
}

TEST_P(PeerFailure, AKillInTheMiddleOfItsSendsGivesOneFinalEvent) {
  Peer peer(target.far, flood);
  const Buffer sink = a.buffer(kLarge);
  start_flood(peer, sink, true);
  peer.kill();
  expect_death(client);
  expect_returned(client.recv_evd, 0, kFloodReceives);
  client.expect_silence();
}

TEST_P(PeerFailure, AListenerThatDiesRejectsItsPendingRequest) {
  Peer peer(target.far, [](Parent& parent) {
    const Side side(parent.place);
    const Listener own = side.listen();
    parent.put<Contact>(own);
    expect_request(own.evd);
    parent.signal();
    parent.await();
  });
  client = a.endpoint();
  const auto contact = peer.get<Contact>();
  client.connect(contact);
  peer.await();
  peer.kill();
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  client.expect_silence();
  OK(dat_psp_create(b.ia, contact.qualifier, b.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG,
                    &listener.handle));
}

TEST_P(PeerFailure, AcceptingADeadRequesterFails) {
  create();
  Peer peer(target.near, [](Parent& parent) {
    const Side side(parent.place);
    side.endpoint().connect(parent.get<Contact>());
    parent.await();
  });
  peer.put<Contact>(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  peer.kill();
  server.accept(request);
  server.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  server.expect_silence();
  connect();
}

TEST_P(PeerFailure, AConnectToAStoppedListenerTimesOut) {
  Peer peer(target.far, sit_connected);
  const auto contact = peer.get<Contact>();
  peer.stop();
  client = a.endpoint();
  OK(client.try_connect(contact, {}, microseconds(200ms)));
  client.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
}

// The peer stays stopped, so a call that waited for it would never return.
TEST_P(PeerFailure, AStoppedPeerDelaysNoDisconnectFreeOrClose) {
  constexpr int kCount = 8;
  for (const bool graceful_first : {false, true}) {
    Peer peer(target.far, sit_connected);
    connect_to(peer);
    peer.stop();
    const Buffer buffer = a.buffer(kLarge);
    for (int id = 0; id < kCount; ++id) {
      client.recv(buffer, id);
      client.send(buffer, id);
    }
    if (graceful_first) client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    client.disconnect();
    client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    expect_flushed(client.recv_evd, 0, kCount);
    expect_flushed(client.request_evd, 0, kCount);
    client.expect_silence();
    OK(dat_lmr_free(buffer.lmr));
    OK(dat_ep_free(client.handle));
    if (graceful_first) a.close();
  }
}

TEST_P(PeerFailure, AStoppedPeerHoldsNoMemory) {
  Peer peer(target.far, flood);
  for (int round = 0; round < 12; ++round) {
    const bool by_send = round % 3 == 2;
    const bool disconnects = round % 3 != 0;
    SCOPED_TRACE("round " + std::to_string(round));
    const Buffer sink = a.buffer(round < 9 ? kLarge : 64);
    start_flood(peer, sink, by_send);
    peer.stop();
    if (disconnects) {
      client.disconnect();
      client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    }
    OK(dat_lmr_free(sink.lmr));
    sink.clear();
    peer.resume();
    peer.await();
    HOLDS(sink.is_clear());
    OK(dat_ep_free(client.handle));
  }
}

TEST_P(PeerFailure, AStoppedPeerReceivesNothingFromABufferThatWasTakenBack) {
  enum class By { disconnect, freeing_the_endpoint, freeing_the_region };
  for (const By how : {By::disconnect, By::freeing_the_endpoint, By::freeing_the_region}) {
    Peer peer(target.far, [](Parent& parent) {
      Side side(parent.place);
      const Endpoint endpoint = side.endpoint();
      const Buffer sink = side.buffer(kLarge);
      endpoint.recv(sink, 1);
      parent.accept(side, endpoint);
      parent.await();
      REQUIRE(expect_returned(endpoint.recv_evd, 1, 1) == 0 || sink.holds(1));
    });
    client = a.endpoint();
    peer.connect(client);
    peer.stop();
    const Buffer source = a.buffer(kLarge).fill(1);
    client.send(source, 1);
    if (how == By::disconnect) {
      client.disconnect();
      client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    } else {
      OK(how == By::freeing_the_endpoint ? dat_ep_free(client.handle) : dat_lmr_free(source.lmr));
    }
    source.clear();
    peer.resume();
    peer.signal();
    peer.finish();
  }
}

TEST_P(PeerFailure, ARunningPeerWritesNothingAfterAFree) {
  Peer peer(target.far, flood);
  for (int round = 0; round < 6; ++round) {
    const Buffer sink = a.buffer(kLarge);
    start_flood(peer, sink, round % 3 == 2);
    OK(round % 3 == 0 ? dat_lmr_free(sink.lmr) : dat_ep_free(client.handle));
    sink.clear();
    peer.await();
    HOLDS(sink.is_clear());
  }
}

TEST_P(PeerFailure, AStoppedPeerStaysConnectedBeyondTheKeepaliveTime) {
  const Setting keepalive("REDAT_KEEPALIVE", "2");
  Side side(target.near);
  Peer peer(target.far, sit_connected);
  client = side.endpoint();
  peer.connect(client);
  const auto remote = peer.get<DAT_RMR_TRIPLET>();
  peer.stop();
  // Far more than any socket buffers, so that the peer's window closes.
  const Buffer source = side.buffer(kLarge).fill(1);
  constexpr int kWrites = 8;
  for (int id = 0; id < kWrites; ++id) client.write(source, remote, id);
  client.send(source, kWrites);
  std::this_thread::sleep_for(3s);
  expect_empty(client.connect_evd);
  peer.resume();
  peer.signal();
  for (int id = 0; id <= kWrites; ++id) client.completed(id);
  peer.signal();
  peer.finish();
}

ON_EVERY_ADAPTER(PeerFailure);

}  // namespace
}  // namespace redat::test
