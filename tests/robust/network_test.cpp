// Two hosts and a link that fails. Each test makes its own pair of network namespaces.
#include "tests/support/fixture.h"

#include <arpa/inet.h>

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
