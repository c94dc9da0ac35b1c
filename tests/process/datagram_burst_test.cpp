// Datagrams that arrive while their receiver is off the CPU.
#include <linux/capability.h>
#include <sys/syscall.h>

#include "tests/support/fixture.h"

namespace redat::test {
namespace {

constexpr uint64_t kBurst = 3000;
constexpr size_t kDatagramSize = 4 * kKiB;

struct Tally {
  uint64_t received, dropped;
};

void receive_burst(Parent& parent) {
  if (!parent.get<bool>()) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> none{};
    require_system(syscall(SYS_capset, &header, none.data()), "capset");
  }
  Side side(parent.place);
  const Endpoint endpoint = side.endpoint({.depth = kBurst, .service = kDatagram});
  const Buffer sink = side.buffer(kRoutingHeader + kDatagramSize);
  for (uint64_t id = 0; id < kBurst; ++id) endpoint.recv(sink, id);
  const Listener listener = side.listen();
  parent.put<Contact>(listener);
  endpoint.accept(expect_datagram_request(listener.evd));
  Tally tally{};
  eventually("each datagram is received or counted", [&] {
    for (DAT_EVENT event; dat_evd_dequeue(endpoint.recv_evd, &event) == DAT_SUCCESS;) ++tally.received;
    std::array<DAT_UINT64, DCNT_IA_ALL_COUNTERS> counters{};
    OK(dat_ib_query_counters(side.ia, DCNT_IA_ALL_COUNTERS, counters.data(), 0));
    tally.dropped = counters[DCNT_IA_DIAG_ERR_RQ_UDSDPRD];
    return tally.received + tally.dropped >= kBurst;
  });
  parent.put(tally);
}

class DatagramBurst : public OnTarget {
 protected:
  Tally send_to_stopped_peer(bool privileged) const {
    Peer peer(target.far, receive_burst);
    peer.put(privileged);
    Side side(target.near);
    const Endpoint endpoint = side.endpoint({.service = kDatagram});
    endpoint.connect(peer.get<Contact>());
    const auto route =
        extension_of(expect_event(endpoint.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED));
    peer.stop();
    const Buffer source = side.buffer(kDatagramSize);
    for (uint64_t id = 0; id < kBurst; ++id) {
      endpoint.send_datagram(source, route.remote_ah, id);
      next_event(endpoint.request_evd);
    }
    peer.resume();
    return peer.get<Tally>();
  }
};

TEST_P(DatagramBurst, NoneIsLostWhereTheHostAllowsTheRoomAndEveryLossIsCounted) {
  if (target.is_verbs() || geteuid() != 0)
    GTEST_SKIP() << "it is about a socket's buffer, which root may enlarge";
  SAME(send_to_stopped_peer(true).received, kBurst);
  const Tally limited = send_to_stopped_peer(false);
  SAME(limited.received + limited.dropped, kBurst);
}

ON_EVERY_ADAPTER(DatagramBurst);

}  // namespace
}  // namespace redat::test
