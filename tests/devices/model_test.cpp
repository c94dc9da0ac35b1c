// What redat must report and do under the model in force.
#include "tests/devices/models.h"
#include "tests/support/fixture.h"

namespace redat::test {
namespace {

using Device = TwoSides;

std::string truth(bool value) { return value ? "TRUE" : "FALSE"; }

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
  SAME(a.attribute(DAT_IB_ATTR_IMMED_DATA), truth(!model().iwarp));
  SAME(a.attribute(DAT_IB_ATTR_UD), truth(!model().iwarp));
  SAME(a.limits.extension_supported, model().iwarp ? DAT_EXTENSION_NONE : DAT_EXTENSION_IB);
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
