// Two hosts with two links, set up as NetworkManager does it: plain `signal` endpoints, with no port.
#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "tests/network/hosts.h"

namespace redat::test {
namespace {

uint64_t bytes_received_on(const Place& place, const std::string& interface) {
  const Visit visit(place);
  std::ifstream table("/proc/thread-self/net/dev");
  uint64_t bytes = 0;
  for (std::string word; table >> word;) {
    if (word == interface + ':') table >> bytes;
  }
  return bytes;
}

class Multipath : public testing::Test {
 protected:
  void SetUp() override {
    if (!Side(hosts.near).provider.supports_multipath) GTEST_SKIP() << "this kernel has no Multipath TCP";
    const std::string far = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(hosts.far.network);
    run_in(hosts.near, "ip link add near1 up type veth peer name far1 netns " + far +
                           "; ip address add 198.51.100.1/24 dev near1");
    run_in(hosts.far,
           "ip address add 198.51.100.2/24 dev far1; ip link set far1 up;"
           "ip mptcp endpoint add 198.51.100.2 dev far1 signal");
    for (const auto& [place, name] : {std::pair{hosts.near, "near1"}, std::pair{hosts.far, "far1"}}) {
      run_in(place, "ip mptcp limits set subflows 4 add_addr_accepted 4; until ip link show " +
                        std::string(name) + " | grep -q 'state UP'; do sleep 0.02; done");
    }
  }

  void open(const char* near, const char* far, const char* keepalive = "30") {
    a = open_with(hosts.near,
                  {{"REDAT_MULTIPATH", near}, {"REDAT_KEEPALIVE", keepalive}, {"REDAT_KEY_FILE", key.path}});
    b = open_with(hosts.far,
                  {{"REDAT_MULTIPATH", far}, {"REDAT_KEEPALIVE", keepalive}, {"REDAT_KEY_FILE", key.path}});
    listener = b->listen();
    client = a->endpoint();
    server = b->endpoint();
  }

  // The service point goes before the second path comes.
  void connect_on_both_links(const char* keepalive = "30") {
    open("on", "on", keepalive);
    client.connect(listener);
    DAT_CR_HANDLE request = expect_request(listener.evd);
    OK(dat_psp_free(listener.handle));
    server.accept(request);
    for (const Endpoint& end : {client, server}) end.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    run_in(hosts.near, "until ss -Htn state established | grep -q 198.51.100.2; do sleep 0.02; done");
  }

  DAT_RETURN connect_with(DAT_CONNECT_FLAGS flags) const {
    const Visit visit(hosts.near);
    return dat_ep_connect(client.handle, listener.socket_address(), listener.qualifier,
                          microseconds(kPatience), 0, nullptr, DAT_QOS_BEST_EFFORT, flags);
  }
  void expect_accepted(bool multipath) {
    server.accept(expect_request(listener.evd));
    for (const Endpoint& end : {client, server}) end.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    expect_delivery(*a, client, *b, server);
    const std::string port = std::to_string(client.query().local_port_qual);
    run_in(hosts.near, std::string("test $(ss -Htni sport = ") + port +
                           " | grep -c 'tcp-ulp-mptcp flags:M') " + (multipath ? "-ge 1" : "-eq 0"));
  }

  // Packets vanish, and neither side is told.
  void set_link(int link, bool works) const {
    const std::string net = link == 0 ? "192.0.2." : "198.51.100.", number = std::to_string(link);
    const std::string how = works ? "delete " : "replace lladdr 02:00:00:00:00:01 nud permanent ";
    run_in(hosts.near, "ip neighbour " + how + net + "2 dev near" + number);
    run_in(hosts.far, "ip neighbour " + how + net + "1 dev far" + number);
  }

  Target hosts{"redat-tcp+veth"};
  KeyFile key{key_of('1')};
  std::unique_ptr<Side> a, b;
  Listener listener;
  Endpoint client, server;
};

// Both links are equally slow, so the busier one's bytes stand for the time that it took.
TEST_F(Multipath, TwoLinksCarryAtLeast1Point8TimesWhatOneDoes) {
  run_in(hosts.near,
         "for link in near0 near1; do tc qdisc add dev $link root tbf rate 100mbit burst 64k latency 20ms; "
         "done");
  connect_on_both_links();
  const Buffer source = a->buffer(kMiB).fill(1), target = b->buffer(kMiB);
  const auto carried = [&](int megabytes) {
    for (int id = 0; id < megabytes; ++id) client.write(source, target.remote(), id);
    for (int id = 0; id < megabytes; ++id) client.completed(id);
    return std::pair(bytes_received_on(hosts.far, "far0"), bytes_received_on(hosts.far, "far1"));
  };
  const auto before = carried(8), after = carried(64);
  const double first = static_cast<double>(after.first - before.first),
               second = static_cast<double>(after.second - before.second);
  std::printf("two links carried %.2f times the busier one's bytes\n",
              (first + second) / std::max(first, second));
  HOLDS(first + second >= 1.8 * std::max(first, second));
  HOLDS(target.holds(1));
}

TEST_F(Multipath, NothingIsLostOrDoubledWhileLinksComeAndGo) {
  connect_on_both_links();
  const Buffer near = a->buffer(3 * kMiB), far = b->buffer(2 * kMiB), counter = b->buffer(8),
               old = a->buffer(8);
  std::atomic<bool> cutting{true};
  Worker cutter([&] {
    const std::shared_ptr<void> stop(nullptr, [&](void*) { cutting = false; });
    for (int cut = 0; cut < 100; ++cut) {
      for (const bool works : {false, true}) {
        set_link(cut / 10 % 2, works);
        std::this_thread::sleep_for(30ms);
      }
    }
  });
  std::mt19937 random(1);
  uint64_t round = 0;
  for (; cutting; ++round) {
    const size_t size = 1 + random() % (round % 4 == 0 ? kMiB : kKiB);
    const Buffer sent = near.first(size).fill(2 * round),
                 written = near.slice(kMiB, size).fill(2 * round + 1);
    const Buffer read = near.slice(2 * kMiB, size), landing = far.slice(kMiB, size);
    server.recv(far.first(kMiB), round);
    client.send(sent, 0);
    client.write(written, landing.remote(), 1);
    client.read(read, landing.remote(), 2);
    DAT_LMR_TRIPLET local = old.local();
    DAT_RMR_TRIPLET remote = counter.remote();
    OK(dat_ib_post_fetch_and_add(client.handle, 1, &local, cookie(3), &remote, DAT_COMPLETION_DEFAULT_FLAG));
    for (const uint64_t id : {0, 1, 2}) client.completed(id);
    expect_event(client.request_evd, DAT_IB_DTO_EVENT);
    REQUIRE(server.received(round).transfered_length == size && far.first(size).holds(2 * round));
    REQUIRE(read.holds(2 * round + 1) && old.last_word() == round);
  }
  cutter.join();
  std::printf("%lu rounds\n", round);
  SAME(counter.last_word(), round);
  for (const Endpoint& end : {client, server}) end.expect_silence();
}

TEST_F(Multipath, OnlyTheLossOfEveryPathBreaksAConnection) {
  connect_on_both_links("3");
  set_link(0, false);
  std::this_thread::sleep_for(4s);
  expect_delivery(*a, client, *b, server);
  expect_delivery(*b, server, *a, client);
  set_link(1, false);
  for (const Endpoint& end : {client, server}) end.expect(DAT_CONNECTION_EVENT_BROKEN);
}

TEST_F(Multipath, TheFlagsAskForItAndOnlyRequiredInsists) {
  for (const auto flags :
       {DAT_CONNECT_MULTIPATH_FLAG, DAT_CONNECT_MULTIPATH_REQUIRED_FLAG, DAT_CONNECT_DEFAULT_FLAG}) {
    open("", "");
    OK(connect_with(flags));
    expect_accepted(flags != DAT_CONNECT_DEFAULT_FLAG);
  }
  open("on", "off");
  HOLDS(a->provider.supports_multipath && !b->provider.supports_multipath);
  OK(connect_with(DAT_CONNECT_MULTIPATH_REQUIRED_FLAG));
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  expect_part(failures_of(*a), "requires multipath");
  expect_empty(listener.evd);
  OK(dat_ep_reset(client.handle));
  OK(connect_with(DAT_CONNECT_MULTIPATH_FLAG));
  expect_accepted(false);

  run_in(hosts.near, "echo 0 >/proc/sys/net/mptcp/enabled");
  open("on", "on");
  HOLDS(!a->provider.supports_multipath);
  GIVES(DAT_MODEL_NOT_SUPPORTED, connect_with(DAT_CONNECT_MULTIPATH_REQUIRED_FLAG));
  OK(connect_with(DAT_CONNECT_MULTIPATH_FLAG));
  expect_accepted(false);
}

TEST_F(Multipath, AServicePointTakesRequestsOnlyOnItsOwnAddressAndWhileItExists) {
  connect_on_both_links();
  const auto expect_refused = [&](const Contact& contact) {
    const Endpoint caller = a->endpoint();
    caller.connect(contact);
    caller.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  };
  expect_refused(listener);
  const Visit visit(hosts.far);
  OK(dat_psp_create(b->ia, listener.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &listener.handle));
  Contact second = listener;
  reinterpret_cast<sockaddr_in*>(&second.address)->sin_addr.s_addr = htonl(0xc6336402);
  expect_refused(second);
  establish(a->endpoint(), listener, b->endpoint());
}

}  // namespace
}  // namespace redat::test
