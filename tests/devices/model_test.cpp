// What redat must report and do under the model in force.
#include "tests/devices/models.h"
#include "tests/support/fixture.h"

namespace redat::test {
namespace {

using Device = TwoSides;

std::string truth(bool value) { return value ? "TRUE" : "FALSE"; }

bool has_datagrams() { return model().datagrams && !model().iwarp; }

TEST_P(Device, ReportsWhatTheModelCanDo) {
  SAME(a.attribute("REDAT_DRIVER"), std::string(model().driver));
  SAME(a.attribute("REDAT_FIRMWARE"), std::string("16.35.2000"));
  // A few entries are redat's own.
  const int entries = model().max_qp_wr / (model().counts_blocks ? 4 : 1);
  HOLDS(a.limits.max_dto_per_ep <= entries && a.limits.max_dto_per_ep >= entries - 8);
  SAME(a.limits.max_iov_segments_per_dto, model().max_sge);
  SAME(a.limits.max_iov_segments_per_rdma_read, model().max_sge_rd);
  SAME(a.limits.max_rmrs > 0, model().windows == Windows::working);
  SAME(a.provider.srq_supported, model().shared_queues);
  SAME(a.attribute(DAT_IB_ATTR_FETCH_AND_ADD), truth(model().atomics));
  const bool immediate_data = model().connections && !model().iwarp;
  SAME(a.attribute(DAT_IB_ATTR_IMMED_DATA), truth(immediate_data));
  SAME(a.attribute(DAT_IB_ATTR_UD), truth(has_datagrams()));
  SAME(a.attribute("DAT_IB_RDMA_READ"), truth(model().connections));
  SAME(a.limits.extension_supported, immediate_data ? DAT_EXTENSION_IB : DAT_EXTENSION_NONE);
}

TEST_P(Device, OnlyEndpointsThatTheDriverHasCanBeMade) {
  DAT_EVD_HANDLE evd = a.evd(DAT_EVD_DTO_FLAG);
  const auto make = [&](DAT_EP_ATTR* attributes) {
    DAT_EP_HANDLE endpoint = nullptr;
    return dat_ep_create(a.ia, a.pz, evd, evd, nullptr, attributes, &endpoint);
  };
  const auto answer = [](bool possible) { return possible ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED; };
  DAT_EP_ATTR attributes = EndpointOptions{}.attributes();
  attributes.max_rdma_read_in = attributes.max_rdma_read_out = 0;
  GIVES(answer(model().connections), make(nullptr));
  GIVES(answer(model().connections), make(&attributes));
  attributes.service_type = kDatagram;
  GIVES(answer(has_datagrams()), make(&attributes));
}

TEST_P(Device, AnAtomicWithAnUnalignedResultWorksOrIsRefusedAndTheConnectionLives) {
  SKIP_WITHOUT(model().atomics);
  connect();
  DAT_LMR_TRIPLET result = a.buffer(16).slice(4, 8).local();
  DAT_RMR_TRIPLET word = b.buffer(8).remote();
  const DAT_RETURN_TYPE answer = model().needs_aligned_results ? DAT_INVALID_PARAMETER : DAT_SUCCESS;
  GIVES(answer, dat_ib_post_fetch_and_add(client.handle, 1, &result, cookie(1), &word, Endpoint::kPlain));
  GIVES(answer, dat_ib_post_cmp_and_swap(client.handle, 1, 2, &result, cookie(2), &word, Endpoint::kPlain));
  for (int id = 1; id <= 2 && answer == DAT_SUCCESS; ++id) expect_done(client.request_evd, id);
  expect_working();
}

// The read keeps the fenced requests, and those behind them, from starting.
TEST_P(Device, ASmallRequestCarriesAllItsSegmentsAsTheyWereAtThePost) {
  SKIP_WITHOUT(model().max_inline >= 40);
  connect();
  const Buffer source = a.buffer(64);
  const Buffer head = source.first(16), rest = source.slice(32, 24);
  const Buffer sinks = b.buffer(6 * 40);
  for (int id = 0; id < 6; id += 2) server.recv(sinks.part(id, 40), id);
  for (int id = 0; id < 6; ++id) {
    if (id == 2) client.read(a.buffer(kMiB), b.buffer(kMiB).remote(), 9, DAT_COMPLETION_SUPPRESS_FLAG);
    const auto flags = id == 2 || id == 3 ? DAT_COMPLETION_BARRIER_FENCE_FLAG : Endpoint::kPlain;
    const Segments pieces{head.fill(id), rest.fill(id, head.size)};
    if (id % 2 == 0) {
      client.send(pieces, id, flags);
    } else {
      client.write(pieces, sinks.part(id, 40).remote(), id, flags);
    }
    source.clear();
  }
  for (int id = 0; id < 6; ++id) client.completed(id);
  for (int id = 0; id < 6; ++id) HOLDS(sinks.part(id, 40).holds(id));
}

TEST_P(Device, ASmallFencedRequestCarriesWhatAnEarlierReadBrings) {
  connect();
  const Buffer relay = a.buffer(kMiB);
  const Buffer sink = b.buffer(40);
  const Buffer last = relay.from(kMiB - 24);
  client.read(relay, b.buffer(kMiB).fill(1).remote(), 1);
  client.write({a.buffer(16).fill(2), last}, sink.remote(), 2, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  client.completed(1);
  client.completed(2);
  HOLDS(sink.first(16).holds(2) && sink.from(16).holds(1, kMiB - 24));
}

TEST_P(Device, AnEndpointThatCanBeMadeCanConnect) {
  const EndpointOptions largest{.depth = a.limits.max_dto_per_ep,
                                .segments = a.limits.max_iov_segments_per_dto};
  DAT_EP_ATTR attributes = largest.attributes();
  attributes.max_rdma_read_iov = a.limits.max_iov_segments_per_rdma_read;
  create();
  OK(dat_ep_free(client.handle));
  const DAT_RETURN made = dat_ep_create(a.ia, a.pz, client.recv_evd, client.request_evd, client.connect_evd,
                                        &attributes, &client.handle);
  if (model().counts_blocks) return GIVES(DAT_INSUFFICIENT_RESOURCES, made);
  OK(made);
  establish(client, listener, server);
  expect_working();
}

TEST_P(Device, AReadWithTooManySegmentsIsRefusedAndTheConnectionLives) {
  connect({.segments = model().max_sge});
  const Buffer sink = a.buffer(64);
  Segments pieces;
  for (int i = 0; i <= model().max_sge_rd; ++i) pieces.triplets.push_back(sink.part(i, 1).local());
  GIVES(DAT_INVALID_PARAMETER, client.try_read(pieces, b.buffer(64).remote(), 1));
  expect_working();
}

TEST_P(Device, OnIwarpAFailedWriteEndsTheConnectionAndWritesNothing) {
  SKIP_WITHOUT(model().iwarp);
  connect();
  const Buffer guarded = b.buffer(64, kLocalPrivileges);
  DAT_RMR_TRIPLET wrong = b.buffer(64).remote();
  wrong.virtual_address = guarded.remote().virtual_address;
  client.write(a.buffer(64).fill(1), wrong, 1);
  client.expect(model().status_after_fault != 0 ? DAT_CONNECTION_EVENT_BROKEN
                                                : DAT_CONNECTION_EVENT_DISCONNECTED);
  server.expect_final();
  HOLDS(guarded.is_clear());
}

TEST_P(Device, OnIwarpASendWithNoReceiveEndsTheConnection) {
  SKIP_WITHOUT(model().iwarp);
  connect();
  client.recv(a.buffer(8), 2);
  client.send(a.buffer(8), 1);
  client.expect(model().status_after_fault != 0 ? DAT_CONNECTION_EVENT_BROKEN
                                                : DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_flushed(client.recv_evd, 2);
  server.expect_final();
}

TEST_P(Device, KeepaliveProbesLeaveAnIdleConnectionWorking) {
  const Setting keepalive("REDAT_KEEPALIVE", "2");
  Side near(target.near), far(target.far);
  const Endpoint active = near.endpoint(), passive = far.endpoint();
  establish(active, far.listen(), passive);
  std::this_thread::sleep_for(2500ms);
  expect_delivery(near, active, far, passive);
}

// The model holds the connect's id for 10 s. By the order of events, nothing else waits for that.
TEST_P(Device, OnIwarpAnUnansweredConnectHoldsUpNeitherItsTimeoutNorTheAdapter) {
  SKIP_WITHOUT(model().iwarp);
  connect();
  const Endpoint first = a.endpoint();
  const Endpoint second = a.endpoint();
  OK(first.try_connect(listener, {}, 500'000));
  expect_request(listener.evd);
  OK(second.try_connect(listener, {}, 8'000'000));
  DAT_CR_HANDLE request = expect_request(listener.evd);
  first.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  OK(dat_ep_free(first.handle));
  expect_working();
  b.endpoint().accept(request);
  second.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

ON_EVERY_ADAPTER(Device);

}  // namespace
}  // namespace redat::test
