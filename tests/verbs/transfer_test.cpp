// Where the verbs transport must bridge a gap between DAT and a device.
#include "tests/verbs/guest.h"

#include <sys/mman.h>

#include <array>
#include <set>

#include "tests/support/child.h"
#include "tests/support/scheduling.h"
#include "tests/support/worker.h"

namespace redat::test {
namespace {

using Queues = InGuest;

// A device says nothing of a suppressed request that succeeds.
TEST_F(Queues, SuppressedRequestsThatSucceededAreNotFlushed) {
  Side a({kAdapter});
  Side b({kAdapter});
  const Buffer source = a.buffer(8).fill(1);
  for (const bool by_peer : {false, true}) {
    const Pair pair(a, b);
    const Buffer sink = b.buffer(8);
    pair.client.recv({}, 1);
    for (int id = 0; id < 3; ++id) pair.client.write(source, sink.remote(), id, DAT_COMPLETION_SUPPRESS_FLAG);
    pair.client.send({}, 3, DAT_COMPLETION_SUPPRESS_FLAG);
    sink.spin_on_last_word();
    pair.server.send({}, 4);
    pair.client.received(1);
    expect_quiet(pair.client.request_evd);
    (by_peer ? pair.server : pair.client).disconnect();
    pair.client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    expect_flushed(pair.client.request_evd, 3);
    pair.client.expect_silence();
  }
}

TEST_F(Queues, AskingForTheStatusAfterEachSuppressedSendCannotOverfillTheDevice) {
  constexpr int kDepth = 64;
  const Side a({kAdapter});
  const Pair pair(a, a, {.depth = kDepth});
  const auto is_idle = [&] {
    DAT_BOOLEAN idle = DAT_FALSE;
    DAT_EP_STATE state{};
    OK(dat_ep_get_status(pair.client.handle, &state, nullptr, &idle));
    return idle == DAT_TRUE;
  };
  for (int id = 0; id < kDepth - 1; ++id) {
    pair.client.send({}, id, DAT_COMPLETION_SUPPRESS_FLAG);
    HOLDS(!is_idle());
  }
  for (int id = 0; id < kDepth - 1; ++id) pair.server.recv({}, id);
  eventually("the requests are done", is_idle);
  pair.client.expect_silence();
}

TEST_F(Queues, TheDeepestAreFlushedWholeAndSpareTheirNeighbours) {
  Side a({kAdapter});
  const Pair neighbours(a, a);
  const DAT_COUNT depth = a.limits.max_dto_per_ep;
  const Endpoint deep =
      a.endpoint({.depth = depth, .segments = 1, .recv_evd = a.evd(DAT_EVD_DTO_FLAG, depth)});
  const Endpoint peer = a.endpoint();
  for (int id = 0; id < depth; ++id) deep.recv({}, id);
  establish(deep, a.listen(), peer);
  expect_delivery(a, deep, a, peer);
  peer.disconnect();
  deep.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_flushed(deep.recv_evd, 0, depth);
  expect_delivery(a, neighbours.client, a, neighbours.server);
}

TEST_F(Queues, ASharedQueueGrowsBeyondItsFirstSizeInOrder) {
  constexpr int kCount = 700;
  const Side a({kAdapter});
  DAT_SRQ_HANDLE srq = a.srq(4);
  const Endpoint client = a.endpoint({.depth = kCount, .request_evd = a.evd(DAT_EVD_DTO_FLAG, kCount)});
  const Endpoint server = a.endpoint({.recv_evd = a.evd(DAT_EVD_DTO_FLAG, kCount), .srq = srq});
  establish(client, a.listen(), server);
  OK(dat_srq_resize(srq, kCount));
  for (int id = 0; id < kCount; ++id) OK(dat_srq_post_recv(srq, 0, nullptr, cookie(id)));
  for (int id = 0; id < kCount; ++id) client.send({}, id);
  for (int id = 0; id < kCount; ++id) server.received(id);
}

TEST_F(Queues, ReadOnlyPagesCanBeSentAndRead) {
  Side a({kAdapter});
  const Pair pair(a, a);
  constexpr size_t kSize = 4 * kKiB;
  void* page = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(page != MAP_FAILED);
  Buffer constant = Buffer{static_cast<uint8_t*>(page), kSize}.fill(1);
  require_system(mprotect(page, kSize, PROT_READ), "mprotect");
  OK(a.try_register(constant, static_cast<DAT_MEM_PRIV_FLAGS>(DAT_MEM_PRIV_READ_FLAG)));
  const Buffer sink = a.buffer(2 * kSize);
  pair.server.recv(sink.first(kSize), 1);
  pair.client.send(constant, 2);
  pair.server.read(sink.from(kSize), constant.remote(), 3);
  pair.server.received(1);
  pair.server.completed(3);
  HOLDS(sink.first(kSize).holds(1) && sink.from(kSize).holds(1));
  OK(dat_lmr_free(constant.lmr));
  munmap(page, kSize);
}

TEST_F(Queues, AFailedDatagramOperationFailsAlone) {
  Side a({kAdapter});
  Side b({kAdapter});
  const Endpoint sender = a.endpoint({.service = kDatagram});
  const Endpoint receiver = b.endpoint({.service = kDatagram});
  DAT_IB_ADDR_HANDLE way_back{};
  const DAT_IB_ADDR_HANDLE peer = introduce(sender, b.listen(), receiver, &way_back);
  const Buffer source = a.buffer(200).fill(1);
  for (int round = 0; round < 2; ++round) {
    const Buffer freed = b.buffer(kKiB);
    const Buffer sink = b.buffer(kRoutingHeader + source.size);
    receiver.recv(freed, 1);
    receiver.recv(sink, 2);
    OK(dat_lmr_free(freed.lmr));
    sender.send_datagram(source, peer, 3);
    expect_done(sender.request_evd, 3);
    HOLDS(completion_of(next_event(receiver.recv_evd)).status != DAT_DTO_SUCCESS);

    // This waits for the queue pair to be running again.
    sender.recv(a.buffer(kRoutingHeader), 4);
    receiver.send_datagram({}, way_back, 5);
    expect_done(receiver.request_evd, 5);
    expect_done(sender.recv_evd, 4);
    sender.send_datagram(source, peer, 6);
    expect_done(sender.request_evd, 6);
    expect_done(receiver.recv_evd, 2);
    HOLDS(sink.from(kRoutingHeader).holds(1));
    receiver.expect_silence();
  }
}

// After a failed receive the queue pair restarts, and sends wait for that.
TEST_F(Queues, ASmallDatagramThatWaitsCarriesTheBytesOfItsPost) {
  Side a({kAdapter});
  Side b({kAdapter});
  const Endpoint steady = a.endpoint({.service = kDatagram});
  const Endpoint failing = b.endpoint({.service = kDatagram});
  DAT_IB_ADDR_HANDLE way_back{};
  const DAT_IB_ADDR_HANDLE peer = introduce(steady, b.listen(), failing, &way_back);
  const Buffer source = b.buffer(40);
  const Buffer sink = a.buffer(kRoutingHeader + source.size);
  for (int round = 0; round < 20; ++round) {
    const Buffer freed = b.buffer(kKiB);
    failing.recv(freed, 1);
    OK(dat_lmr_free(freed.lmr));
    steady.recv(sink, 2);
    steady.send_datagram(sink, peer, 3);
    HOLDS(completion_of(next_event(failing.recv_evd)).status != DAT_DTO_SUCCESS);
    failing.send_datagram(source.fill(round), way_back, 4);
    source.clear();
    expect_done(steady.request_evd, 3);
    expect_done(failing.request_evd, 4);
    expect_done(steady.recv_evd, 2);
    HOLDS(sink.from(kRoutingHeader).holds(round));
  }
}

TEST_F(Queues, DatagramEndpointsShareReceivesAndAddressHandles) {
  Side a({kAdapter});
  DAT_SRQ_HANDLE srq = a.srq(4);
  const Endpoint sender = a.endpoint({.service = kDatagram});
  const Endpoint receiver = a.endpoint({.service = kDatagram, .srq = srq});
  const Listener listener = a.listen();
  DAT_IB_ADDR_HANDLE first = introduce(sender, listener, receiver);
  const DAT_IB_ADDR_HANDLE second = introduce(sender, listener, receiver);
  OK(dat_ib_ud_ah_free(sender.handle, &first));
  OK(dat_ep_free(sender.handle));

  const Buffer sink = a.buffer(kRoutingHeader + 8);
  DAT_LMR_TRIPLET segment = sink.local();
  OK(dat_srq_post_recv(srq, 1, &segment, cookie(1)));
  a.endpoint({.service = kDatagram}).send_datagram(a.buffer(8).fill(1), second, 2);
  expect_done(receiver.recv_evd, 1);
  HOLDS(sink.from(kRoutingHeader).holds(1));
}

// Soft-RoCE sends from a kernel worker, which here runs only while the sender sleeps.
TEST_F(Queues, DatagramsLeaveBeforeTheirEndpointIsFreed) {
  constexpr int kCount = 4;
  Side a({kAdapter});
  Side b({kAdapter});
  const Listener listener = b.listen();
  const Endpoint receiver = b.endpoint({.service = kDatagram});
  const Buffer source = a.buffer(200).fill(1);
  run_shell("echo 1 >/sys/devices/virtual/workqueue/cpumask");
  const std::shared_ptr<void> restore(
      nullptr, [](void*) { shell_succeeds("echo 3 >/sys/devices/virtual/workqueue/cpumask"); });
  for (int round = 0; round < 3; ++round) {
    const Endpoint sender = a.endpoint({.service = kDatagram});
    const DAT_IB_ADDR_HANDLE peer = introduce(sender, listener, receiver);
    for (int id = 0; id < kCount; ++id) receiver.recv(b.buffer(kRoutingHeader + source.size), id);
    Worker([&] {
      pin_to(0);
      REQUIRE(become_real_time(1));
      for (int id = 0; id < kCount; ++id) sender.send_datagram(source, peer, id);
      OK(dat_ep_free(sender.handle));
    }).join();
    for (int id = 0; id < kCount; ++id) expect_done(receiver.recv_evd, id);
  }
}

// The pauses sweep across the handshake's last step, in which rdma_cm sends a reject for a disconnect.
TEST_F(Queues, LeavingRightAfterAnAcceptNeverReadsAsBroken) {
  const Side a({kAdapter});
  const Side b({kAdapter});
  const Listener listener = b.listen();
  for (int round = 0; round < 40; ++round) {
    const Endpoint client = a.endpoint();
    const Endpoint server = b.endpoint();
    client.connect(listener);
    server.accept(expect_request(listener.evd));
    std::this_thread::sleep_for(round * 50us);
    server.disconnect();
    const DAT_EVENT_NUMBER first = next_event(client.connect_evd).event_number;
    if (first == DAT_CONNECTION_EVENT_ESTABLISHED) {
      client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    } else {
      SAME(first, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    }
  }
}

// Solicited streams have queues of their own, which come and go with their connections.
TEST_F(Queues, ASolicitedMessageTriggersItsOwnEvdAlone) {
  const Side a({kAdapter});
  const Side b({kAdapter});
  DAT_CNO_HANDLE cno = b.cno();
  const std::array evds{b.evd(DAT_EVD_DTO_FLAG, 8, cno), b.evd(DAT_EVD_DTO_FLAG, 8, cno)};
  for (int round = 0; round < 2; ++round) {
    std::vector<Endpoint> clients;
    std::vector<Endpoint> servers;
    for (DAT_EVD_HANDLE evd : evds) {
      servers.push_back(b.endpoint({.recv_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG, .recv_evd = evd}));
      establish(clients.emplace_back(a.endpoint()), b.listen(), servers.back());
      servers.back().recv({}, 1);
    }
    DAT_EVD_HANDLE triggered = nullptr;
    clients[0].send({}, 2);
    clients[0].completed(2);
    GIVES(DAT_QUEUE_EMPTY, dat_cno_wait(cno, microseconds(kQuiet), &triggered));
    clients[1].send({}, 2, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
    OK(dat_cno_wait(cno, microseconds(kPatience), &triggered));
    SAME(triggered, evds[1]);
    GIVES(DAT_QUEUE_EMPTY, dat_cno_wait(cno, microseconds(kQuiet), &triggered));
    for (const Endpoint& server : servers) {
      server.received(1);
      OK(dat_ep_free(server.handle));
    }
  }
}

TEST_F(Queues, AThousandConnectionsWorkAtOnce) {
  constexpr int kCount = 1000;
  constexpr int kBatch = 100;
  const Side a({kAdapter});
  const Side b({kAdapter});
  const auto sharing = [](const Side& side) {
    return EndpointOptions{.depth = 16,
                           .recv_evd = side.evd(DAT_EVD_DTO_FLAG, kCount),
                           .request_evd = side.evd(DAT_EVD_DTO_FLAG, kCount),
                           .connect_evd = side.evd(DAT_EVD_CONNECTION_FLAG, kCount)};
  };
  const EndpointOptions near = sharing(a);
  const EndpointOptions far = sharing(b);
  const auto expect_on_both = [&](DAT_EVENT_NUMBER number, int count) {
    for (DAT_EVD_HANDLE evd : {near.connect_evd, far.connect_evd}) {
      for (int i = 0; i < count; ++i) expect_event(evd, number);
    }
  };
  const Listener listener = b.listen(kBatch);
  std::vector<Endpoint> clients;
  while (clients.size() < kCount) {
    for (int i = 0; i < kBatch; ++i) clients.emplace_back(a.endpoint(near)).connect(listener);
    for (int i = 0; i < kBatch; ++i) {
      const Endpoint server = b.endpoint(far);
      server.recv({}, 1);
      server.accept(expect_request(listener.evd));
    }
    expect_on_both(DAT_CONNECTION_EVENT_ESTABLISHED, kBatch);
  }
  for (const Endpoint& client : clients) client.send({}, 2);
  std::set<DAT_EP_HANDLE> reached;
  for (int i = 0; i < kCount; ++i) {
    expect_done(near.request_evd, 2);
    reached.insert(expect_done(far.recv_evd, 1).ep_handle);
  }
  SAME(reached.size(), kCount);
  for (const Endpoint& client : clients) client.disconnect();
  expect_on_both(DAT_CONNECTION_EVENT_DISCONNECTED, kCount);
  expect_quiet(far.connect_evd);
}

}  // namespace
}  // namespace redat::test
