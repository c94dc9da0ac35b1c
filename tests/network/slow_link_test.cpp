// Datagrams that are posted faster than the link carries them.
#include "tests/network/hosts.h"

namespace redat::test {
namespace {

class SlowLink : public testing::Test {
 protected:
  static constexpr int kCount = 400;  // more than a socket's buffer holds

  void flood(const std::string& rate) {
    const auto [peer, back] = introduce(sender, b.listen(), receiver);
    run_in(hosts.near, "tc qdisc add dev near0 root tbf burst 4k limit 1m rate " + rate);
    const Buffer source = a.buffer(1000).fill(1), sink = b.buffer(kRoutingHeader + source.size);
    for (int id = 0; id < kCount; ++id) receiver.recv(sink, id);
    for (int id = 0; id < kCount; ++id) sender.send_datagram(source, peer, id);
  }

  Target hosts{"redat-tcp+veth"};
  Side a{hosts.near}, b{hosts.far};
  const Endpoint sender =
      a.endpoint({.depth = kCount, .service = kDatagram, .request_evd = a.evd(DAT_EVD_DTO_FLAG, kCount)});
  const Endpoint receiver =
      b.endpoint({.depth = kCount, .service = kDatagram, .recv_evd = b.evd(DAT_EVD_DTO_FLAG, kCount)});
};

TEST_F(SlowLink, DatagramsLeaveBeforeTheirEndpointIsFreed) {
  flood("40mbit");
  OK(dat_ep_free(sender.handle));
  for (int id = 0; id < kCount; ++id) expect_done(sender.request_evd, id);
}

TEST_F(SlowLink, AnEndpointIsFreedThoughItsDatagramsCannotLeave) {
  flood("1kbit");
  OK(dat_ep_free(sender.handle));
  int sent = 0;
  for (DAT_EVENT event; dat_evd_dequeue(sender.request_evd, &event) == DAT_SUCCESS;)
    sent += completion_of(event).status == DAT_DTO_SUCCESS ? 1 : 0;
  HOLDS(sent > 0 && sent < kCount);
}

}  // namespace
}  // namespace redat::test
