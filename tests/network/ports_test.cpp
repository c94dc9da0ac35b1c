// The ports that an adapter uses, and adapters named by address.
#include "tests/network/hosts.h"

namespace redat::test {
namespace {

class Ports : public testing::Test {
 protected:
  bool accepts_tcp(Contact contact, DAT_CONN_QUAL port) const {
    contact.qualifier = port;
    const sockaddr_in to = address_of(contact);
    return connect(socket_in(hosts.near, SOCK_STREAM).get(), reinterpret_cast<const sockaddr*>(&to),
                   sizeof to) == 0;
  }

  Target hosts{"redat-tcp+veth"};
};

TEST_F(Ports, EveryChosenPortIsInTheRangeWhateverTheOffset) {
  for (const int offset : {0, 30'000}) {
    const Settings settings{{"REDAT_PORTS", "5000-5002"}, {"REDAT_PORT_OFFSET", std::to_string(offset)}};
    const auto a = open_with(hosts.near, settings), b = open_with(hosts.far, settings);
    std::vector<Listener> listeners(3);
    for (Listener& listener : listeners) listener = listen_anywhere(*b, hosts.far);
    DAT_CONN_QUAL qualifier = 0;
    DAT_PSP_HANDLE spare = nullptr;
    const Visit visit(hosts.far);
    GIVES(DAT_CONN_QUAL_UNAVAILABLE,
          dat_psp_create_any(b->ia, &qualifier, listeners[0].evd, DAT_PSP_CONSUMER_FLAG, &spare));
    for (const Listener& listener : listeners) {
      establish(a->endpoint(), listener, b->endpoint());
      const auto [far, near] =
          introduce(a->endpoint({.service = kDatagram}), listener, b->endpoint({.service = kDatagram}));
      for (const uint32_t port : {far.qpn, near.qpn}) HOLDS(port >= 5000 && port <= 5002);
    }
    for (const DAT_CONN_QUAL port : {5000, 5001, 5002}) HOLDS(accepts_tcp(listeners[0], port));
  }
}

TEST_F(Ports, AnOffsetMovesQualifiersAwayFromTheProgramsOwnPort) {
  const Settings moved{{"REDAT_PORT_OFFSET", "1000"}};
  const auto a = open_with(hosts.near, moved), b = open_with(hosts.far, moved),
             plain = open_with(hosts.far, {});
  Listener listener = b->listen();
  for (const auto& [qualifier, port] : {std::pair{7000, 8000}, std::pair{65'000, 1488}}) {
    listener.qualifier = qualifier;
    const sockaddr_in own = address_of(listener);
    const Descriptor programs = socket_in(hosts.far, SOCK_STREAM);
    require_system(bind(programs.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own), "bind");
    const Visit visit(hosts.far);
    GIVES(DAT_CONN_QUAL_IN_USE, dat_psp_create(plain->ia, qualifier, plain->evd(DAT_EVD_CR_FLAG),
                                               DAT_PSP_CONSUMER_FLAG, &listener.handle));
    OK(dat_psp_create(b->ia, qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &listener.handle));
    establish(a->endpoint(), listener, b->endpoint());
    HOLDS(accepts_tcp(listener, port));
  }
}

TEST_F(Ports, AnAdapterIsNamedByAddressOrSubnet) {
  run_in(hosts.far, "ip address add 198.51.100.77/24 dev far0; ip address add 2001:db8::5/64 dev far0 nodad");
  for (const auto& [name, address] :
       {std::pair{"redat-soft-192.0.2.0/24", "192.0.2.2"},
        std::pair{"redat-tcp-198.51.100.64/27", "198.51.100.77"},
        std::pair{"redat-tcp-198.51.100.77", "198.51.100.77"}, std::pair{"redat-soft-0.0.0.0/0", "192.0.2.2"},
        std::pair{"redat-soft-2001:db8::/32", "2001:db8::5"}})
    SAME(host_of(Side({name, hosts.far.network}).limits.ia_address_ptr), std::string(address));
  for (const auto& [name, reason] : {std::pair{"redat-tcp-198.51.100.96/27", "this host has no address in"},
                                     std::pair{"redat-tcp-192.0.2.0/33", "no valid length"},
                                     std::pair{"redat-tcp-192.0.2.0/", "no valid length"},
                                     std::pair{"redat-tcp-192.0.2.1", "cannot use the address 192.0.2.1"},
                                     std::pair{"redat-udp-192.0.2.2", "there is no transport"}})
    expect_part(open_failure({name, hosts.far.network}), reason);
}

}  // namespace
}  // namespace redat::test
