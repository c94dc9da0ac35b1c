// Finding a device, losing it, losing the link, and the settings.
#include "tests/verbs/guest.h"

#include <arpa/inet.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tests/support/child.h"
#include "tests/support/providers.h"

namespace redat::test {
namespace {

void expect_no_open(const char* adapter, const char* cause, Where where = {}) {
  DAT_EVD_HANDLE async_evd = nullptr;
  DAT_IA_HANDLE ia = nullptr;
  expect_type(DAT_INVALID_ADDRESS, try_open({adapter}, &async_evd, &ia), adapter, where);
  const std::string reason = last_reason();
  expect_true(reason.find(cause) != std::string::npos, ("\"" + reason + "\" names " + cause).c_str(), where);
}

bool is_listed(const std::string& prefix) {
  return std::ranges::any_of(listed_providers(), [&](const DAT_PROVIDER_INFO& entry) {
    return std::string(entry.ia_name).starts_with(prefix);
  });
}

TEST(WithoutDevice, NothingIsListedAndAnOpenSaysWhy) {
  if (shell_succeeds("ls /sys/class/infiniband/* >/dev/null 2>&1")) GTEST_SKIP() << "this host has a device";
  testing::internal::CaptureStderr();
  HOLDS(!is_listed("redat-verbs"));
  for (const char* adapter : {"by-interface", "by-host", "loopback"})
    expect_no_open(adapter, "no RDMA device");
  SAME(testing::internal::GetCapturedStderr(), std::string());
}

using Device = InGuest;

TEST_F(Device, IsFoundByInterfaceAddressHostNameOrPort) {
  run_shell("echo '192.0.2.1 node.test' >>/etc/hosts");
  Side b({kAdapter});
  for (const char* adapter : {"by-interface", "by-address", "by-host", "by-port", "by-device"}) {
    SCOPED_TRACE(adapter);
    Side a({adapter});
    SAME(host_of(a.limits.ia_address_ptr), std::string("192.0.2.1"));
    SAME(a.attribute("DAT_IB_DEVICE_NAME"), std::string("rxe0"));
    SAME(a.attribute("DAT_IB_PORT_STATUS"), std::string("ACTIVE"));
    const Pair pair(a, b);
    expect_delivery(a, pair.client, b, pair.server);
  }
}

TEST_F(Device, AFailedOpenNamesTheCause) {
  expect_no_open("wrong-port", "no port 2");
  expect_no_open("loopback", "no RDMA device");
  expect_no_open("foreign", "no RDMA device");
  expect_no_open("missing", "no RDMA device");

  run_shell(
      "ip link add spare0 type veth peer name spare1; ip link set spare0 addrgenmode none;"
      "rdma link add spare_rxe type rxe netdev spare0");
  expect_no_open("spare-interface", "link is down");
  expect_no_open("spare-device", "link is down");
  run_shell("ip link set spare0 up; ip link set spare1 up");
  eventually("the port is active",
             [] { return shell_succeeds("grep -q ACTIVE /sys/class/infiniband/spare_rxe/ports/1/state"); });
  expect_no_open("spare-interface", "no address");
  expect_no_open("spare-device", "no address");
  HOLDS(!is_listed("redat-verbs-spare"));
  run_shell("ip address add 198.51.100.129/25 dev spare0");
  HOLDS(is_listed("redat-verbs-spare0") && !is_listed("redat-verbs-spare1"));
  SAME(host_of(Side({"spare-device"}).limits.ia_address_ptr), std::string("198.51.100.129"));
}

TEST_F(Device, Ipv6CarriesConnectionsAndDatagrams) {
  Side b({"by-ipv6"});
  SAME(host_of(b.limits.ia_address_ptr), std::string("2001:db8::1"));
  // An adapter with an IPv4 address connects from its interface's IPv6 one.
  for (const char* adapter : {"by-ipv6", kAdapter}) {
    SCOPED_TRACE(adapter);
    Side a({adapter});
    const Pair pair(a, b);
    SAME(host_of(pair.server.query().remote_ia_address_ptr), std::string("2001:db8::1"));
    expect_delivery(a, pair.client, b, pair.server);
    expect_delivery(b, pair.server, a, pair.client);

    const Endpoint active = a.endpoint({.service = kDatagram});
    const Endpoint passive = b.endpoint({.service = kDatagram});
    DAT_IB_ADDR_HANDLE way_back{};
    introduce(active, b.listen(), passive, &way_back);
    const Buffer sink = a.buffer(kRoutingHeader + 8);
    active.recv(sink, 1);
    passive.send_datagram(b.buffer(8).fill(1), way_back, 2);
    expect_done(active.recv_evd, 1);
    HOLDS(sink.from(kRoutingHeader).holds(1));
  }
}

void live_through_removal(Parent& parent) {
  Side a(parent.place);
  Side b(parent.place);
  Side idle(parent.place);
  const Pair pair(a, b);
  const Buffer buffer = a.buffer(kKiB);
  pair.client.recv(buffer, 1);
  pair.client.send(buffer, 2);
  const Listener listener = b.listen();
  const Endpoint dialing = a.endpoint();
  dialing.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  const Endpoint datagram = a.endpoint({.service = kDatagram});
  introduce(datagram, b.listen(), b.endpoint({.service = kDatagram}));
  datagram.recv(buffer, 3);
  Worker waiter([&] { pair.client.expect_final(); });
  parent.signal();

  waiter.join();
  pair.server.expect_final();
  expect_flushed(pair.client.recv_evd, 1);
  expect_flushed(pair.client.request_evd, 2);
  expect_flushed(datagram.recv_evd, 3);
  REQUIRE(next_event(dialing.connect_evd).event_number != DAT_CONNECTION_EVENT_ESTABLISHED);
  for (Side* side : {&a, &b, &idle}) {
    expect_event(side->async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
    expect_quiet(side->async_evd);
  }
  pair.client.expect_silence();
  REQUIRE(b.endpoint().try_accept(request) != DAT_SUCCESS);
  REQUIRE(a.endpoint().try_connect(listener) != DAT_SUCCESS);
  REQUIRE(last_reason().find("removed") != std::string::npos);
  for (Side* side : {&a, &b, &idle}) side->close();
}

// Soft-RoCE holds up the removal until every process that opened the device has ended, so a peer plays that
// part.
TEST_F(Device, RemovalEndsEverythingOnceAndTheAdapterCloses) {
  run_shell(
      "ip link add doomed0 type dummy; ip address add 203.0.113.1/24 dev doomed0; ip link set doomed0 up");
  for (int round = 0; round < 2; ++round) {
    run_shell("rdma link add doomed_rxe type rxe netdev doomed0");
    Peer peer({"redat-verbs-doomed0"}, live_through_removal);
    peer.await();
    Worker removal([] { run_shell("rdma link delete doomed_rxe"); });
    peer.finish();
    removal.join();
    HOLDS(!is_listed("redat-verbs-doomed0"));
  }
}

// Two devices at the ends of a veth pair. Soft-RoCE lives in one network namespace, so both addresses are
// local.
class Wire : public InGuest {
 protected:
  void SetUp() override {
    InGuest::SetUp();
    if (IsSkipped()) return;
    [[maybe_unused]] static const bool laid = (run_shell(kLay), true);
    run_shell("ip neighbour flush dev near0 nud all; ip neighbour flush dev far0 nud all");
  }

  // A wrong hardware address loses packets in silence.
  static void cut() {
    run_shell(
        "ip neighbour replace 198.51.100.2 lladdr 02:00:00:00:00:01 nud permanent dev near0;"
        "ip neighbour replace 198.51.100.1 lladdr 02:00:00:00:00:01 nud permanent dev far0");
  }

  const Place near{"redat-verbs-near0"};
  const Place far{"redat-verbs-far0"};

 private:
  static constexpr const char* kLay = R"(
    ip link add near0 type veth peer name far0
    ip address add 198.51.100.1/25 dev near0
    ip address add 198.51.100.2/25 dev far0
    for end in near0 far0; do
      echo 1 >/proc/sys/net/ipv4/conf/$end/accept_local
      ip link set $end up
    done
    for end in near0 far0; do
      until ip link show $end | grep -q 'state UP'; do sleep 0.1; done
      rdma link add rxe_$end type rxe netdev $end
    done)";
};

TEST_F(Wire, ACutBreaksIdleBusyAndWaitingConnectionsWithinTheKeepaliveTime) {
  const Setting keepalive("REDAT_KEEPALIVE", "2");
  Side a(near);
  Side b(far);
  const Pair idle(a, b);
  const Pair waiting(a, b);
  const Pair suppressed(a, b);
  const Buffer source = a.buffer(kKiB);
  const Buffer sink = b.buffer(kKiB);
  idle.client.recv(source, 1);
  idle.server.recv(sink, 1);
  waiting.client.send(source, 2);
  // Probes come and go meanwhile, and use up no receive.
  std::this_thread::sleep_for(2500ms);
  for (const Endpoint& end : {idle.client, idle.server, waiting.client, waiting.server}) end.expect_silence();

  utsname system{};
  require_system(uname(&system), "uname");
  if (strverscmp(system.release, "6.12") < 0) GTEST_SKIP() << "this kernel's soft-RoCE retries for ever";
  cut();
  const auto start = Clock::now();
  suppressed.client.write(source, sink.remote(), 3, DAT_COMPLETION_SUPPRESS_FLAG);
  for (const Pair& pair : {idle, waiting, suppressed}) {
    pair.client.expect(DAT_CONNECTION_EVENT_BROKEN);
    pair.server.expect(DAT_CONNECTION_EVENT_BROKEN);
  }
  HOLDS(Clock::now() - start < 4s);  // twice the setting, for a loaded machine
  expect_flushed(idle.client.recv_evd, 1);
  expect_flushed(idle.server.recv_evd, 1);
  expect_done(waiting.client.request_evd, 2, DAT_DTO_ERR_TRANSPORT);
  // It fails, or is flushed behind a probe that had already left.
  SAME(expect_returned(suppressed.client.request_evd, 3, 1), 0);
  for (const Pair& pair : {idle, waiting, suppressed}) pair.client.expect_silence();
}

TEST_F(Wire, WithoutKeepaliveOnlyARequestNoticesACutAndTheAckSettingsSayWhen) {
  const Setting keepalive("REDAT_KEEPALIVE", "0");
  Side b(far);
  const auto connect_with = [&](const char* timer, const char* retries, std::optional<Side>& side) {
    const Setting ack_timer("DAPL_ACK_TIMER", timer);
    const Setting ack_retry("DAPL_ACK_RETRY", retries);
    return Pair(side.emplace(near), b);
  };
  std::array<std::optional<Side>, 3> sides;
  const Pair hasty = connect_with("15", "0", sides[0]);
  const Pair persistent = connect_with("15", "6", sides[1]);
  const Pair patient = connect_with("28", "0", sides[2]);
  cut();
  for (const Pair& pair : {patient, persistent, hasty}) pair.client.send({}, 1);
  hasty.client.expect(DAT_CONNECTION_EVENT_BROKEN);
  persistent.client.expect(DAT_CONNECTION_EVENT_BROKEN);
  patient.client.expect_silence();
  hasty.server.expect_silence();
}

TEST_F(Wire, AnAddressThatNobodyAnswersForIsUnreachable) {
  const Setting timeout("DAPL_CM_ARP_TIMEOUT_MS", "100");
  const Setting retries("DAPL_CM_ARP_RETRY_COUNT", "1");
  const Side a(near);
  Contact nobody = a.vacant();
  inet_pton(AF_INET, "198.51.100.99", &reinterpret_cast<sockaddr_in*>(&nobody.address)->sin_addr);
  const Endpoint endpoint = a.endpoint();
  endpoint.connect(nobody);
  endpoint.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
}

TEST_F(Wire, ATimeoutBeforeTheAddressResolvesIsUnreachableAndSaysSo) {
  const Setting level("REDAT_LOG", "info");
  testing::internal::CaptureStderr();
  const Side a(near);
  Contact nobody = a.vacant();
  inet_pton(AF_INET, "198.51.100.98", &reinterpret_cast<sockaddr_in*>(&nobody.address)->sin_addr);
  const Endpoint endpoint = a.endpoint();
  OK(endpoint.try_connect(nobody, {}, 200'000));
  endpoint.expect(DAT_CONNECTION_EVENT_UNREACHABLE);
  HOLDS(testing::internal::GetCapturedStderr().find("address did not resolve") != std::string::npos);
}

TEST_F(Wire, DatagramsCarryTheTypeOfServiceBothWays) {
  const Setting tos("DAPL_CM_TOS", "0x68");
  Side a(near);
  Side b(far);
  const Endpoint active = a.endpoint({.service = kDatagram});
  const Endpoint passive = b.endpoint({.service = kDatagram});
  DAT_IB_ADDR_HANDLE way_back{};
  const DAT_IB_ADDR_HANDLE way_there = introduce(active, b.listen(), passive, &way_back);
  const std::array sinks{a.buffer(kRoutingHeader), b.buffer(kRoutingHeader)};
  active.recv(sinks[0], 1);
  passive.recv(sinks[1], 1);
  active.send_datagram({}, way_there, 2);
  passive.send_datagram({}, way_back, 2);
  expect_done(active.recv_evd, 1);
  expect_done(passive.recv_evd, 1);
  // The second half of the header is the IPv4 header.
  for (const Buffer& sink : sinks) SAME(sink.data[21], 0x68);
}

using Settings = InGuest;

TEST_F(Settings, WrMaxCapsTheQueueDepth) {
  const Setting depth("DAPL_WR_MAX", "0x40");
  SAME(Side({kAdapter}).limits.max_dto_per_ep, 64);
}

TEST_F(Settings, RnrRetryBoundsTheWaitForAReceive) {
  const Setting retries("DAPL_RNR_RETRY", "2");
  const Side a({kAdapter});
  const Pair pair(a, a);
  pair.client.send({}, 1);
  expect_done(pair.client.request_evd, 1, DAT_DTO_ERR_RECEIVER_NOT_READY);
  pair.client.expect(DAT_CONNECTION_EVENT_BROKEN);
}

// An inline send is copied when it is posted; any other is read when the receiver is ready.
TEST_F(Settings, MaxInlineSetsWhichSendsAreCopiedAtOnce) {
  const Setting limit("DAPL_MAX_INLINE", "200");
  Side a({kAdapter});
  const Pair pair(a, a);
  for (const size_t size : {200, 201}) {
    const Buffer source = a.buffer(size).fill(1);
    const Buffer sink = a.buffer(size);
    pair.client.send(source, 1);
    source.fill(2);
    expect_quiet(pair.client.request_evd);
    pair.server.recv(sink, 2);
    pair.server.received(2);
    pair.client.completed(1);
    HOLDS(sink.holds(size == 200 ? 1 : 2));
  }
}

TEST_F(Settings, EachInvalidOneCostsALineAndAllIdleOnesOne) {
  const Setting tos("DAPL_CM_TOS", "256"), retries("DAPL_ACK_RETRY", "256");
  const Setting mtu("DAPL_IB_MTU", "256"), unknown("DAPL_NOTHING", "1"), hint("DAPL_NETWORK_PPN", "2");
  testing::internal::CaptureStderr();
  Side a({kAdapter});
  Side b({kAdapter});
  const std::string report = testing::internal::GetCapturedStderr();
  SAME(std::count(report.begin(), report.end(), '\n'), 3);
  for (const char* part :
       {"DAPL_CM_TOS=256 is ignored", "DAPL_ACK_RETRY=256 is ignored", "DAPL_IB_MTU, DAPL_NOTHING"})
    expect_true(report.find(part) != std::string::npos, part);
  const Pair pair(a, b);
  expect_delivery(a, pair.client, b, pair.server);
}

}  // namespace
}  // namespace redat::test
