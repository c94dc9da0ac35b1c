// Two hosts and a link that fails. Each test makes its own pair of network namespaces.
#include "tests/support/fixture.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "tests/support/usage.h"

namespace redat::test {
namespace {

constexpr std::chrono::seconds kKeepalive = 2s;

class Network : public testing::TestWithParam<std::string> {
 protected:
  Setting keepalive{"REDAT_KEEPALIVE", std::to_string(kKeepalive.count())};
  Target hosts{GetParam()};
  Side a{hosts.near};
  Side b{hosts.far};
  Listener listener = b.listen();
};

TEST_P(Network, ACutBreaksIdleBusyAndWaitingConnectionsAlike) {
  constexpr int kCount = 20;
  enum Kind { idle, busy, waiting, closing, kinds };
  Side* sides[] = {&a, &b};
  const Buffer memory[] = {a.buffer(kMiB), b.buffer(kMiB)};
  Endpoint ends[kinds][2];
  for (auto& pair : ends) {
    pair[0] = a.endpoint();
    pair[1] = b.endpoint();
    establish(pair[0], listener, pair[1]);
    expect_delivery(a, pair[0], b, pair[1]);
  }
  for (int side = 0; side < 2; ++side) {
    for (int id = 0; id < kCount; ++id) {
      ends[idle][side].recv(memory[side], id);
      ends[waiting][side].send(memory[side], id);
    }
  }
  ends[closing][0].send({}, 0);
  ends[closing][0].disconnect(DAT_CLOSE_GRACEFUL_FLAG);

  hosts.cut_link();
  const auto cut = Clock::now();
  for (int side = 0; side < 2; ++side) {
    for (int id = 0; id < kCount; ++id) ends[busy][side].write(memory[side], memory[1 - side].remote(), id);
  }
  for (const auto& pair : ends) {
    for (const Endpoint& end : pair) end.expect(DAT_CONNECTION_EVENT_BROKEN);
  }
  // The allowance is for a loaded machine.
  HOLDS(Clock::now() - cut < kKeepalive + 2s);

  SAME(expect_returned(ends[closing][0].request_evd, 0, 1), 0);
  for (int side = 0; side < 2; ++side) {
    expect_flushed(ends[idle][side].recv_evd, 0, kCount);
    SAME(expect_returned(ends[waiting][side].request_evd, 0, kCount), 0);
    SAME(expect_returned(ends[busy][side].request_evd, 0, kCount), 0);
    for (const auto& pair : ends) pair[side].expect_silence();
    sides[side]->close();
  }
}

TEST_P(Network, OneLostProbeDoesNotBreakTheConnectionToAStoppedPeer) {
  const Setting silent("REDAT_KEEPALIVE", "0");
  Peer peer(hosts.far, [](Parent& parent) {
    Side side(parent.place);
    parent.accept(side, side.endpoint());
    parent.put(side.buffer(32 * kMiB).remote());
    parent.await();
  });
  const Endpoint endpoint = a.endpoint();
  peer.connect(endpoint);
  const auto remote = peer.get<DAT_RMR_TRIPLET>();
  peer.stop();
  const auto info_of = [](int socket) {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
  };
  const std::vector<int> descriptors = open_descriptors();
  const int socket =
      *std::ranges::find(descriptors, TCP_ESTABLISHED, [&](int one) { return info_of(one).tcpi_state; });
  // As before Linux 6.15, where no TCP_RTO_MAX_MS caps the pauses between probes.
  constexpr int kLongestRetry = 44, kTwoMinutes = 120'000;
  setsockopt(socket, IPPROTO_TCP, kLongestRetry, &kTwoMinutes, sizeof kTwoMinutes);
  endpoint.write(a.buffer(32 * kMiB), remote, 1);
  eventually("the probes are far apart", [&] { return info_of(socket).tcpi_backoff >= 3; });
  hosts.cut_link();
  eventually("a probe is lost",
             [&] { return info_of(socket).tcpi_probes == 1 && info_of(socket).tcpi_last_ack_recv > 1000; });
  hosts.mend_link();
  std::this_thread::sleep_for(kKeepalive);
  peer.resume();
  endpoint.completed(1);
  expect_empty(endpoint.connect_evd);
}

TEST_P(Network, ADisconnectWhoseLastPacketIsLostStaysOrderly) {
  const Setting patient("REDAT_KEEPALIVE", "30");
  for (const bool closes_adapter : {false, true}) {
    Side near(hosts.near), far(hosts.far);
    const Endpoint leaving = near.endpoint(), staying = far.endpoint();
    establish(leaving, far.listen(), staying);
    hosts.cut_link();
    leaving.disconnect();
    Worker closer([&] {
      if (closes_adapter) near.close();
    });
    hosts.mend_link();
    // A closed socket would answer this with a reset, and never repeat its last packet.
    staying.send({}, 0);
    staying.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    closer.join();
  }
}

TEST_P(Network, AHostWithNoRouteOrNoAnswerIsUnreachable) {
  const Endpoint endpoint = a.endpoint();
  // The namespace has no route but the link's, so nothing leaves it.
  Contact nowhere = listener;
  inet_pton(AF_INET, "203.0.113.1", &reinterpret_cast<sockaddr_in*>(&nowhere.address)->sin_addr);
  endpoint.connect(nowhere);
  endpoint.expect(DAT_CONNECTION_EVENT_UNREACHABLE);

  OK(dat_ep_reset(endpoint.handle));
  hosts.cut_link();
  OK(endpoint.try_connect(listener, {}, microseconds(200ms)));
  endpoint.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
}

TEST_P(Network, OneListenerServesNeighboursAndStrangersOnTheSameEvdAndMemory) {
  Side neighbour(hosts.far);
  const EndpointOptions shared{.recv_evd = b.evd(DAT_EVD_DTO_FLAG)};
  const Buffer memory = b.buffer(kMiB);
  int id = 0;
  for (Side* side : {&a, &neighbour}) {
    const Endpoint client = side->endpoint();
    const Endpoint server = b.endpoint(shared);
    establish(client, listener, server);
    server.recv({}, ++id);
    client.write(side->buffer(kMiB).fill(id), memory.remote(), 0);
    client.send({}, 1);
    server.received(id);
    HOLDS(memory.holds(id));
  }
}

std::vector<std::string> pairs_to_test() {
  std::vector<std::string> pairs;
  for (const std::string& name : target_names()) {
    if (Target::needs_namespaces(name)) pairs.push_back(name);
  }
  return pairs;
}

INSTANTIATE_TEST_SUITE_P(, Network, testing::ValuesIn(pairs_to_test()), test_suffix);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Network);

}  // namespace
}  // namespace redat::test
