// The address that a peer's dat_ia_query gives must work as it is, from a host that numbers its interfaces
// otherwise.
#include "tests/support/fixture.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "tests/support/child.h"

namespace redat::test {
namespace {

// Two hosts on a link that is interface 40 of one and 50 of the other. addresses.conf names their adapters.
class Addresses : public testing::Test {
 protected:
  static const Target& hosts() {
    static const Target made("redat-tcp+veth");
    return made;
  }

  static void SetUpTestSuite() {
    if (!can_make_namespaces()) return;
    const std::string far =
        "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(hosts().far.network);
    run_on(hosts().near, "ip link add link0 index 40 type veth peer name link0 index 50 netns " + far);
    for (const auto& [place, number] : {std::pair{hosts().near, "1"}, {hosts().far, "2"}}) {
      run_on(place, std::string("n=") + number + R"(
        ip link set link0 addrgenmode none
        for address in 198.51.100.$n/24 "2001:db8::$n/64 nodad" "fe80::$n/64 nodad"; do
          ip address add $address dev link0
        done
        ip link set link0 up)");
    }
    for (const Place& place : {hosts().near, hosts().far})
      run_on(place, "until ip link show link0 | grep -q 'state UP'; do sleep 0.02; done");
  }

  void SetUp() override {
    if (!can_make_namespaces()) GTEST_SKIP() << "making network namespaces needs root";
  }

  static void run_on(const Place& place, const std::string& commands) {
    const Visit visit(place);
    run_shell(commands);
  }

  static void expect_connection(Side& from, Side& to, const std::function<void(Contact&)>& change = {}) {
    Listener listener = to.listen();
    if (change) change(listener);
    const Endpoint client = from.endpoint(), server = to.endpoint();
    establish(client, listener, server);
    expect_delivery(from, client, to, server);
  }

  static void expect_datagrams(Side& from, Side& to) {
    const Listener listener = to.listen();
    const Endpoint client = from.endpoint({.service = kDatagram}),
                   server = to.endpoint({.service = kDatagram});
    client.connect(listener);
    const Visit far(server.network);
    server.accept(expect_datagram_request(listener.evd));
    const auto pass = [](Side& sending, const Endpoint& sender, Side& receiving, const Endpoint& receiver) {
      const DAT_EVENT found = expect_event(sender.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
      const Buffer sink = receiving.buffer(kRoutingHeader + 8);
      receiver.recv(sink, 1);
      const Visit visit(sender.network);
      sender.send_datagram(sending.buffer(8).fill(1), extension_of(found).remote_ah, 2);
      expect_event(receiver.recv_evd, DAT_IB_DTO_EVENT);
      HOLDS(sink.from(kRoutingHeader).holds(1));
    };
    pass(from, client, to, server);
    pass(to, server, from, client);
  }
};

Place near(const std::string& adapter, const Target& hosts) {
  return {"near-" + adapter, hosts.near.network};
}
Place far(const std::string& adapter, const Target& hosts) { return {"far-" + adapter, hosts.far.network}; }

TEST_F(Addresses, EveryKindReachesEveryOther) {
  for (const char* const own : {"ipv4", "global", "link-local"}) {
    for (const char* const theirs : {"ipv4", "global", "link-local"}) {
      SCOPED_TRACE(std::string(own) + " to " + theirs);
      Side from(near(own, hosts())), to(far(theirs, hosts()));
      expect_connection(from, to);
      expect_datagrams(from, to);
    }
  }
}

TEST_F(Addresses, ALinkLocalAddressWorksOnItsOwnHost) {
  Side from(near("link-local", hosts())), to(near("link-local", hosts()));
  expect_connection(from, to);
  expect_datagrams(from, to);
}

TEST_F(Addresses, AMappedAddressIsIpv4) {
  Side from(near("global", hosts())), to(far("ipv4", hosts()));
  expect_connection(from, to, [](Contact& contact) {
    contact.address = {.sin6_family = AF_INET6};
    REQUIRE(inet_pton(AF_INET6, "::ffff:198.51.100.2", &contact.address.sin6_addr) == 1);
  });
}

}  // namespace
}  // namespace redat::test
