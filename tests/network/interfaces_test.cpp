// Which of a host's addresses an adapter takes.
#include "tests/network/hosts.h"
#include "tests/support/providers.h"

namespace redat::test {
namespace {

// Beside near0, the host has an idle bridge, a busy one and an unplugged port, all older than `good`.
class Interfaces : public testing::Test {
 protected:
  Interfaces() {
    run_in(hosts.near, R"(
      ip link add idle type bridge; ip link add port0 master idle type veth; ip link set idle up
      ip link add busy type bridge; ip link add port1 master busy type veth peer name guest
      ip link add unplugged type veth; ip link add good type veth peer name other
      ip address add 10.1.1.1/24 dev idle; ip address add 10.1.2.1/24 dev busy
      ip address add 10.1.3.1/24 dev unplugged; ip address add 10.1.4.1/24 dev good
      ip address add 10.2.0.1/24 dev good label good:1; ip link property add dev good altname enp1s0
      for link in busy port1 guest unplugged good other; do ip link set $link up; done
      for link in busy good; do until ip link show $link | grep -q 'state UP'; do sleep 0.02; done; done
      until ! ip link show idle | grep -q 'state UNKNOWN'; do sleep 0.02; done)");
  }

  std::string address_of_adapter(const std::string& device) const {
    return host_of(Side({"redat-soft-" + device, hosts.near.network}).limits.ia_address_ptr);
  }

  Target hosts{"redat-soft+veth"};
};

TEST_F(Interfaces, ASubnetMeansTheAddressThatOtherHostsCanReach) {
  SAME(address_of_adapter("10.1.0.0/16"), std::string("10.1.4.1"));
  SAME(address_of_adapter("10.1.0.0/22"), std::string("10.1.2.1"));
  SAME(address_of_adapter("10.1.3.0/24"), std::string("10.1.3.1"));
}

TEST_F(Interfaces, OnlyThoseThatWorkAreListedButEachOpensByAnyOfItsNames) {
  SAME(address_of_adapter("enp1s0"), std::string("10.1.4.1"));
  SAME(address_of_adapter("good:1"), std::string("10.2.0.1"));
  SAME(address_of_adapter("unplugged"), std::string("10.1.3.1"));
  const Visit visit(hosts.near);
  const Setting some("REDAT_ADAPTERS", "redat-soft-[ibu]*,redat-soft-good");
  std::string names;
  for (const DAT_PROVIDER_INFO& adapter : listed_providers()) names += adapter.ia_name + std::string(" ");
  SAME(names, std::string("redat-soft-good redat-soft-busy "));
}

TEST_F(Interfaces, AnIpv6AddressThatFailedItsCheckOrIsOnItsWayOutIsPassedOver) {
  run_in(hosts.far, "ip address add fd00::1/64 dev far0 nodad");
  run_in(hosts.near, R"(
    ip address add fd00::1/64 dev near0; ip address add fd00::2/64 dev near0 nodad preferred_lft 0
    ip address add fd00::3/64 dev near0 nodad; ip address flush dev near0 to 0.0.0.0/0
    until ip address show near0 | grep -q dadfailed; do sleep 0.02; done)");
  for (const char* device : {"near0", "fd00::/64"}) SAME(address_of_adapter(device), std::string("fd00::3"));
}

}  // namespace
}  // namespace redat::test
