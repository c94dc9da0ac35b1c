// redat-auto on a host with a device: which transport a connection takes, and that memory serves on all.
#include "tests/verbs/guest.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <deque>

#include "tests/support/child.h"
#include "tests/verbs/paths.h"

namespace redat::test {
namespace {

// Of the calling thread alone.
void drop_locking_right() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  require_system(syscall(SYS_capget, &header, sets.data()), "capget");
  sets[0].effective &= ~(1U << CAP_IPC_LOCK);
  require_system(syscall(SYS_capset, &header, sets.data()), "capset");
}

// Two network namespaces stand for two hosts. Both see the guest's one device.
class Auto : public InGuest {
 protected:
  void SetUp() override {
    InGuest::SetUp();
    if (IsSkipped()) return;
    static const Target hosts("redat-auto+veth");
    near = hosts.near;
    far = hosts.far;
  }

  Side& open(const Place& place, const char* device = "rxe0") {
    const Setting choice("REDAT_RDMA", device);
    return sides_.emplace_back(place);
  }

  // What the provider logs of the connection's two ends must hold both texts.
  static Pair connect(Side& a, Side& b, const char* transport, const std::string& reason = {},
                      const EndpointOptions& accepting = {}, Where where = {}) {
    Pair pair(a.endpoint(), b.endpoint(accepting));
    testing::internal::CaptureStderr();
    establish(pair.client, b.listen(), pair.server, where);
    const std::string log = testing::internal::GetCapturedStderr();
    const std::size_t first = log.find(std::string("uses ") + transport);
    expect_true(first != log.npos && log.find(std::string("uses ") + transport, first + 1) != log.npos &&
                    log.find(reason) != log.npos,
                log.c_str(), where);
    if (accepting.srq == nullptr) expect_delivery(a, pair.client, b, pair.server, where);
    return pair;
  }

  Place near, far;

 private:
  Setting log_{"REDAT_LOG", "debug"};
  std::deque<Side> sides_;
};

// One side with a peer on each transport.
class AutoWithThreePeers : public Auto {
 protected:
  void SetUp() override {
    Auto::SetUp();
    if (IsSkipped()) return;
    hub = &open(far);
    peers = {&open(far), &open(near), &open(near, "off")};
    for (const char* transport : {"shm", "verbs", "tcp"})
      pairs.push_back(connect(*peers[pairs.size()], *hub, transport));
  }

  Side* hub = nullptr;
  std::array<Side*, 3> peers{};
  std::vector<Pair> pairs;
};

TEST_F(AutoWithThreePeers, OneKeyOfAnLmrOrAnRmrServesThemAll) {
  const Buffer region = hub->buffer(3 * kKiB), hidden = hub->buffer(3 * kKiB, kLocalPrivileges);
  DAT_RMR_HANDLE rmr = nullptr;
  OK(dat_rmr_create(hub->pz, &rmr));
  for (const Pair& binder : pairs) {
    Buffer window = hidden;
    const DAT_LMR_TRIPLET range = hidden.local();
    OK(dat_rmr_bind(rmr, hidden.lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, DAT_VA_TYPE_VA,
                    binder.server.handle, cookie(1), Endpoint::kPlain, &window.rmr_context));
    expect_event(binder.server.request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
    for (const Buffer& target : {region, window}) {
      target.clear();
      for (size_t index = 0; index < pairs.size(); ++index) {
        pairs[index].client.write(peers[index]->buffer(kKiB).fill(index), target.part(index, kKiB).remote(),
                                  2);
        pairs[index].client.completed(2);
        HOLDS(target.part(index, kKiB).holds(index));
      }
    }
  }
}

TEST_F(AutoWithThreePeers, TheirAtomicsOnOneWordLoseNothing) {
  constexpr int kEach = 300;
  const Buffer word = hub->buffer(8);
  std::deque<Worker> adders;
  for (size_t index = 0; index < pairs.size(); ++index) {
    adders.emplace_back([&, index] {
      DAT_LMR_TRIPLET old = peers[index]->buffer(8).local();
      DAT_RMR_TRIPLET remote = word.remote();
      for (int count = 0; count < kEach; ++count) {
        OK(dat_ib_post_fetch_and_add(pairs[index].client.handle, 1, &old, cookie(1), &remote,
                                     Endpoint::kPlain));
        REQUIRE(extension_of(next_event(pairs[index].client.request_evd)).status == DAT_OP_SUCCESS);
      }
    });
  }
  for (Worker& adder : adders) adder.join();
  SAME(word.last_word(), pairs.size() * kEach);
}

TEST_F(Auto, OneEvdTakesTheCompletionsOfEveryTransport) {
  Side& hub = open(far);
  const EndpointOptions shared{.recv_evd = hub.evd(DAT_EVD_DTO_FLAG)};
  for (const auto& [side, transport] :
       {std::pair{&open(far), "shm"}, {&open(near), "verbs"}, {&open(near, "off"), "tcp"}})
    connect(*side, hub, transport, {}, shared);
}

TEST_F(Auto, WhatKeepsAConnectionOffVerbsIsNamed) {
  Side& a = open(near);
  Side& b = open(far);
  connect(a, open(far, "off"), "tcp", "not verbs: the peer has verbs switched off");
  connect(a, b, "tcp", "the peer takes its receives from an SRQ", {.srq = b.srq(4)});

  Side* modest = nullptr;
  rlimit before{};
  getrlimit(RLIMIT_MEMLOCK, &before);
  const rlimit small{64 * kKiB, before.rlim_max};
  require_system(setrlimit(RLIMIT_MEMLOCK, &small), "setrlimit");
  Worker([&] {
    drop_locking_right();
    modest = &open(near);
  }).join();
  connect(*modest, b, "tcp", "this side may lock too little memory");

  Worker([&] {
    drop_locking_right();
    a.buffer(kMiB);
  }).join();
  connect(a, b, "tcp", "this side has memory that its device could not register");
  setrlimit(RLIMIT_MEMLOCK, &before);
}

TEST_F(Auto, DevicesThatDoNotReachEachOtherLeaveItToTcp) {
  run_shell(
      "ip link add island0 type dummy; ip link set island0 up; rdma link add island_rxe type rxe netdev "
      "island0");
  Side& a = open(near, "island_rxe");
  Side& b = open(far);
  for (int round = 0; round < 2; ++round) connect(a, b, "tcp", "could not reach the other's RDMA port");
}

// The path is made, but leads to a queue pair that is not there.
TEST_F(Auto, AProbeThatGetsNoAnswerLeavesItToTcpWithinTheTimeout) {
  Side& a = open(near);
  Side& b = open(far);
  const Pair pair(a.endpoint(), b.endpoint());
  const Buffer sink = a.buffer(8);
  pair.client.recv(sink, 1);
  const Listener listener = b.listen();
  misdirect_paths = true;
  OK(pair.client.try_connect(listener, {}, microseconds(3s)));
  pair.server.accept(expect_request(listener.evd), "welcome");
  const auto established = pair.client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  misdirect_paths = false;
  HOLDS(carries(established.private_data, established.private_data_size, "welcome"));
  pair.server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  pair.server.send(b.buffer(8).fill(1), 2);
  pair.client.received(1);
  HOLDS(sink.holds(1));
}

}  // namespace
}  // namespace redat::test
