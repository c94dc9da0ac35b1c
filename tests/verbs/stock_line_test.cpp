// Lines that name the stock socket and datagram providers: what a program sees there, and a site's settings.
#include "tests/verbs/guest.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "tests/support/child.h"
#include "tests/support/providers.h"
#include "tests/verbs/paths.h"

namespace redat::test {
namespace {

constexpr const char* kHandMoved[] = {"scm", "ucm"};

class StockLine : public InGuest {
  Setting conf_{"DAT_OVERRIDE", MANAGERS_CONF};
};

// It looks like a host whose RDMA port has no IP interface.
class WithoutIpoib : public StockLine {
 protected:
  void SetUp() override {
    StockLine::SetUp();
    if (IsSkipped()) return;
    run_shell(
        "ip netns add site; ip -n site link set lo up; ip -n site link add eth0 type dummy;"
        "ip -n site address add 198.51.100.200/25 dev eth0; ip -n site link set eth0 up");
    site_ = Descriptor(open("/run/netns/site", O_RDONLY | O_CLOEXEC));
    run_shell("ip netns delete site");
    visit_.emplace(site_.get());
  }

 private:
  Descriptor site_;
  std::optional<Visit> visit_;
};

// A TCP client of a socket manager's listener.
class Stranger {
 public:
  explicit Stranger(const Listener& listener) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    Contact to = listener;
    to.address.sin6_port = htons(listener.qualifier + 1000);
    const timeval patience{kPatience.count(), 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    require_system(connect(socket_.get(), to.socket_address(), sizeof(sockaddr_in)), "connect");
  }

  void say(std::string_view bytes) const {
    require_system(write(socket_.get(), bytes.data(), bytes.size()), "write");
  }
  std::string hear_to_the_end() const {
    std::string bytes(512, 0);
    bytes.resize(require_system(recv(socket_.get(), bytes.data(), bytes.size(), MSG_WAITALL), "recv"));
    return bytes;
  }

 private:
  Descriptor socket_;
};

std::string request_of_version(char version, const std::string& data) {
  std::string header(version == 7 ? 150 : 148, 0);
  header[1] = version;
  header[3] = 1;
  header[17] = static_cast<char>(data.size());
  header[43] = 99;  // the queue pair
  header[63] = IBV_QPT_RC;
  return header + data;
}

std::string data_of(DAT_CR_HANDLE request) {
  const DAT_CR_PARAM param = query_request(request);
  return {static_cast<const char*>(param.private_data), static_cast<size_t>(param.private_data_size)};
}

TEST_F(StockLine, ShowsWhatItsLibraryShowed) {
  for (const auto& [line, kind] : {std::pair{"cma", "CMA"}, {"scm", "SCM"}, {"ucm", "UCM"}}) {
    SCOPED_TRACE(line);
    const Side side({line});
    SAME(side.provider.provider_name, std::string(line));
    SAME(side.provider.provider_version_major, 2);
    SAME(side.provider.optimal_buffer_alignment, 256);
    SAME(side.provider.srq_supported, DAT_FALSE);
    SAME(side.limits.max_rdma_read_in, side.limits.max_rdma_read_per_ep_in);
    SAME(side.attribute("DAT_IB_PROVIDER_NAME"), std::string(kind));
    SAME(side.attribute("DAT_IB_GID").size(), 39);
    SAME(dat_extension_op(side.ia, 0x7777), DAT_NOT_IMPLEMENTED);
    SAME(side.attribute(DAT_IB_ATTR_COUNTERS), std::string());
    SAME(side.attribute(DAT_IB_ATTR_UD).empty(), line == std::string("cma"));
  }
}

TEST_F(StockLine, SixteenBytesOfAnAddressConnectAndPrivateDataKeepsItsLength) {
  for (const char* line : kHandMoved) {
    const Side side({line});
    Listener listener = side.listen();
    std::memset(reinterpret_cast<char*>(&listener.address) + 16, 0, sizeof listener.address - 16);
    for (const size_t size : {0, 20, 68}) {
      side.endpoint().connect(listener, std::string(size, 'x'));
      SAME(data_of(expect_request(listener.evd)), std::string(size, 'x'));
    }
    GIVES(DAT_INVALID_PARAMETER, side.endpoint().try_connect(listener, std::string(69, 'x')));
  }
}

TEST_F(StockLine, EachKindHasItsOwnQualifiersAndSoHasEachDatagramManager) {
  std::deque<Side> sides;
  for (const char* line : {"cma", "scm", "ucm", "ucm"}) {
    const Side& side = sides.emplace_back(Place{line});
    DAT_PSP_HANDLE made = nullptr;
    OK(dat_psp_create(side.ia, 100, side.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG, &made));
    GIVES(DAT_CONN_QUAL_IN_USE,
          dat_psp_create(side.ia, 100, side.evd(DAT_EVD_CR_FLAG), DAT_PSP_CONSUMER_FLAG, &made));
  }
}

TEST_F(StockLine, TheSitesSettingsReachThePath) {
  const Setting level("DAPL_IB_SL", "3"), traffic("DAPL_TCLASS", "40"), hops("DAPL_HOP_LIMIT", "17");
  const Setting mtu("DAPL_IB_MTU", "256"), partition("DAPL_IB_PKEY", "0xffff");
  for (const char* line : kHandMoved) {
    Side side({line});
    const Pair pair(side, side);
    expect_delivery(side, pair.client, side, pair.server);
    const ibv_qp_attr path = take_last_path();
    SAME(path.ah_attr.sl, 3);
    SAME(path.ah_attr.grh.traffic_class, 40);
    SAME(path.ah_attr.grh.hop_limit, 17);
    SAME(path.path_mtu, IBV_MTU_256);
  }
}

TEST_F(StockLine, APartitionThatThePortLacksFailsTheOpen) {
  for (const char* value : {"0x8123", "blue"}) {
    const Setting partition("DAPL_IB_PKEY", value);
    for (const char* line : {"cma", "scm", "ucm", kAdapter}) {
      DAT_EVD_HANDLE async_evd = nullptr;
      DAT_IA_HANDLE ia = nullptr;
      HOLDS(try_open({line}, &async_evd, &ia) != DAT_SUCCESS);
      HOLDS(last_reason().find("DAPL_IB_PKEY") != std::string::npos);
    }
  }
}

TEST_F(WithoutIpoib, BothManagersConnect) {
  SAME(host_of(Side({"scm"}).limits.ia_address_ptr), std::string("198.51.100.200"));
  for (const char* line : {"scm", "ucm", "redat-verbs-socket-1.2"}) {
    Side a({line});
    Side b({line});
    const Pair pair(a, b);
    expect_delivery(a, pair.client, b, pair.server);
  }
}

TEST_F(WithoutIpoib, ASettingChoosesTheInterface) {
  const Setting interface("DAPL_SCM_NETDEV", "lo");
  SAME(host_of(Side({"scm"}).limits.ia_address_ptr), std::string("127.0.0.1"));
}

TEST_F(StockLine, SilentAndSlowClientsHoldUpNobody) {
  Side side({"scm"});
  const Listener listener = side.listen();
  const Stranger silent(listener), slow(listener);
  const std::string request = request_of_version(9, "at last");
  slow.say(request.substr(0, 100));
  establish(side.endpoint(), listener, side.endpoint());
  slow.say(request.substr(100));
  SAME(data_of(expect_request(listener.evd)), std::string("at last"));
}

TEST_F(StockLine, EachVersionIsAnsweredInItsOwnForm) {
  const Side side({"scm"});
  const Listener listener = side.listen();
  for (const char version : {7, 8, 9}) {
    const Stranger peer(listener);
    peer.say(request_of_version(version, "hello"));
    DAT_CR_HANDLE request = expect_request(listener.evd);
    SAME(data_of(request), std::string("hello"));
    OK(dat_cr_reject(request, 2, const_cast<char*>("no")));
    const std::string answer = peer.hear_to_the_end();
    SAME(answer.substr(0, 4), (std::string{0, version, 0, 3}));
    SAME(answer.substr(version == 7 ? 150 : 148), std::string("no"));
  }
}

TEST_F(StockLine, RequestsBeyondTheDatagramManagersQueueAreRepeated) {
  const Setting depth("DAPL_UCM_QP_SIZE", "8"), first_wait("DAPL_UCM_REP_TIME", "100");
  constexpr int kCount = 100;
  const Side a({"ucm"});
  const Side b({"ucm"});
  const Listener listener = b.listen(kCount);
  const EndpointOptions options{.depth = 1, .connect_evd = a.evd(DAT_EVD_CONNECTION_FLAG, kCount)};
  std::vector<Endpoint> endpoints(kCount);
  std::ranges::generate(endpoints, [&] { return a.endpoint(options); });
  for (const Endpoint& endpoint : endpoints) OK(endpoint.try_connect(listener, {}, DAT_TIMEOUT_INFINITE));
  for (int count = 0; count < kCount; ++count) b.endpoint({.depth = 1}).accept(expect_request(listener.evd));
  for (int count = 0; count < kCount; ++count)
    expect_event(options.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_quiet(listener.evd);
}

TEST_F(StockLine, TheKeepaliveNoticesAKilledPeerOfTheDatagramManager) {
  const Setting keepalive("REDAT_KEEPALIVE", "2");
  Peer peer({"ucm"}, [](Parent& parent) {
    const Side side(parent.place);
    parent.accept(side, side.endpoint());
    parent.await();
  });
  const Side side({"ucm"});
  const Endpoint endpoint = side.endpoint();
  peer.connect(endpoint);
  peer.kill();
  endpoint.expect(DAT_CONNECTION_EVENT_BROKEN);
}

}  // namespace
}  // namespace redat::test
