// Datagram endpoints: stray packets, and their set-up on a network that loses and repeats.
#include <sched.h>

#include <cstring>
#include <set>

#include "tests/support/child.h"
#include "tests/wire/fixture.h"

namespace redat::test {
namespace {

using wire::Kind;

class Datagrams : public OnEachMedium {
 protected:
  Datagrams() { endpoint = side.endpoint({.service = kDatagram}); }

  uint64_t dropped() const {
    DAT_UINT64 count = 0;
    OK(dat_ib_query_counters(side.ia, DCNT_IA_DIAG_ERR_RQ_UDSDPRD, &count, 0));
    return count;
  }
};

TEST_P(Datagrams, AStrayOrOversizeOneIsDroppedAndCounted) {
  // The endpoint never sends, so the port that it is given does not matter.
  const Socket client =
      request({.kind = Kind::datagram_request, .ip_version = 4, .datagram_port = 1, .datagram_token = 1});
  endpoint.accept(expect_datagram_request(listener.evd));
  const wire::Greeting answer = client.get_greeting();
  const Socket udp = Socket::udp_to(answer.datagram_port);
  const uint64_t token = answer.datagram_token;
  const Buffer packet = side.buffer(sizeof(wire::Datagram) + wire::kMostDatagram + 1);
  packet.from(sizeof(wire::Datagram)).fill(5);
  const auto send = [&](const wire::Datagram& header, size_t size) {
    std::memcpy(packet.data, &header, sizeof header);
    udp.put(bytes_in(packet).first(size));
  };

  send({.token = token}, 100);
  log.expect("no receive is posted");
  const Buffer sink = side.buffer(2 * wire::kMostDatagram);
  endpoint.recv(sink, 1);
  const std::pair<wire::Datagram, size_t> strays[] = {{{.token = token}, 0},
                                                      {{.token = token}, sizeof(wire::Datagram) - 1},
                                                      {{.magic = wire::kMagic + 1, .token = token}, 100},
                                                      {{.version = wire::kVersion + 1, .token = token}, 100},
                                                      {{.token = token + 1}, 100}};
  for (const auto& [header, size] : strays) {
    send(header, size);
    log.expect("not addressed to this endpoint");
  }
  send({.token = token}, packet.size);
  log.expect("longer than the MTU");
  SAME(dropped(), std::size(strays) + 2);
  expect_empty(endpoint.recv_evd);
  HOLDS(sink.is_clear());

  send({.token = token}, packet.size - 1);
  SAME(endpoint.received(1).transfered_length, kRoutingHeader + wire::kMostDatagram);
  HOLDS(sink.slice(kRoutingHeader, wire::kMostDatagram).holds(5));
  SAME(dropped(), std::size(strays) + 2);
}

TEST_P(Datagrams, AGreetingMustSayWhereToSend) {
  const Contact contact = side.vacant();
  const Socket server = Socket::listening(medium, contact.qualifier);
  for (wire::Greeting greeting : {wire::Greeting{.datagram_port = 1}, wire::Greeting{.datagram_token = 1}}) {
    greeting.kind = Kind::datagram_request;
    request(greeting).drain();
    log.expect("names no datagram endpoint");

    greeting.kind = Kind::accept;
    endpoint.connect(contact);
    const Socket client = server.accept();
    client.put(bytes_of(greeting));
    expect_event(endpoint.connect_evd, DAT_IB_UD_CONNECTION_ERROR_EVENT);
    log.expect("names no datagram endpoint");
  }
}

ON_EACH_MEDIUM(Datagrams);

// Every packet is sent twice. The first three of each step are lost, so some sender loses both its copies.
constexpr const char* kBadNetwork = R"(ip link set lo up; nft -f - <<END
table ip bad {
  counter lost_syn {}
  counter lost_syn_ack {}
  counter lost_greeting {}
  chain out {
    type filter hook postrouting priority 0
    meta l4proto tcp dup to 127.0.0.1 device lo
  }
  chain in {
    type filter hook input priority 0
    tcp flags & (syn | ack) == syn numgen inc mod 100000 < 3 counter name lost_syn drop
    tcp flags & (syn | ack) == syn | ack numgen inc mod 100000 < 3 counter name lost_syn_ack drop
    tcp flags & psh == psh numgen inc mod 100000 { 0-2, 16-18 } counter name lost_greeting drop
  }
}
END
)";

void set_up_many() {
  constexpr size_t kCount = 8;
  Side side({"redat-tcp"});
  const Listener listener = side.listen();
  const Endpoint active = side.endpoint({.service = kDatagram});
  const Endpoint passive = side.endpoint({.service = kDatagram});
  for (size_t i = 0; i < kCount; ++i) active.connect(listener, std::string(1, static_cast<char>('a' + i)));
  for (size_t i = 0; i < kCount; ++i) {
    DAT_CR_HANDLE request = expect_datagram_request(listener.evd);
    const DAT_CR_PARAM param = query_request(request);
    OK(dat_cr_accept(request, passive.handle, param.private_data_size, param.private_data));
  }
  for (const auto& [from, to] : {std::pair{active, passive}, {passive, active}}) {
    std::set<char> letters;
    for (size_t i = 0; i < kCount; ++i) {
      const DAT_EVENT event = expect_event(from.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
      letters.insert(*static_cast<char*>(event.event_data.connect_event_data.private_data));
      to.recv(side.buffer(kRoutingHeader), i);
      from.send_datagram({}, extension_of(event).remote_ah, i);
      from.completed(i);
      to.received(i);
    }
    SAME(letters.size(), kCount);
    from.expect_silence();
  }
  expect_empty(listener.evd);
}

TEST(DatagramSetUp, SurvivesLossAndDuplicates) {
  if (!can_make_namespaces()) GTEST_SKIP() << "making a network namespace needs root";
  // The namespace is this thread's alone, and goes with it.
  Worker([] {
    require_system(unshare(CLONE_NEWNET), "unshare");
    if (!shell_succeeds(
            "nft add table ip probe; nft add chain ip probe c; nft add rule ip probe c numgen inc mod "
            "2 0 dup to 127.0.0.1"))
      GTEST_SKIP() << "nftables cannot drop and repeat packets here";
    run_shell(kBadNetwork);
    set_up_many();
    for (const std::string counter : {"lost_syn", "lost_syn_ack", "lost_greeting"})
      HOLDS(shell_succeeds("nft list counter ip bad " + counter + " | grep -q 'packets [3-6] '"));
  }).join();
}

}  // namespace
}  // namespace redat::test
