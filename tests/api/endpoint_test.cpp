// Creating, querying and modifying endpoints, and what each state allows.
#include "tests/support/fixture.h"

#include <cstring>

namespace redat::test {
namespace {

class Endpoints : public TwoSides {
 protected:
  DAT_RETURN try_create(const DAT_EP_ATTR* attributes) {
    made = {nullptr, dto_evd, dto_evd, connect_evd, target.near.network};
    return dat_ep_create(a.ia, a.pz, dto_evd, dto_evd, connect_evd, attributes, &made.handle);
  }

  void expect_no_requests(Side& side, const Endpoint& endpoint, Where where = {}) {
    const Buffer buffer = side.buffer(8);
    expect_type(DAT_INVALID_STATE, endpoint.try_send(buffer, 0), "a send", where);
    expect_type(DAT_INVALID_STATE, endpoint.try_write(buffer, buffer.remote(), 0), "a write", where);
    expect_type(DAT_INVALID_STATE, endpoint.try_read(buffer, buffer.remote(), 0), "a read", where);
  }

  static void expect_idle(const Endpoint& endpoint, bool receives, bool requests, Where where = {}) {
    DAT_EP_STATE state{};
    DAT_BOOLEAN recv_idle{};
    DAT_BOOLEAN request_idle{};
    OK(dat_ep_get_status(endpoint.handle, &state, &recv_idle, &request_idle));
    expect_equal(recv_idle, receives, "recv_idle", where);
    expect_equal(request_idle, requests, "request_idle", where);
  }

  DAT_EVD_HANDLE dto_evd = a.evd(DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE connect_evd = a.evd(DAT_EVD_CONNECTION_FLAG);
  Endpoint made;
};

TEST_P(Endpoints, QueryGivesWhatWasAskedFor) {
  const EndpointOptions options{.depth = 24,
                                .segments = 3,
                                .recv_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG,
                                .request_flags = DAT_COMPLETION_UNSIGNALLED_FLAG};
  const Endpoint endpoint = a.endpoint(options);
  DAT_EP_PARAM param;
  std::memset(&param, 0xee, sizeof param);
  OK(dat_ep_query(endpoint.handle, DAT_EP_FIELD_ALL, &param));
  SAME(param.ia_handle, a.ia);
  SAME(param.ep_state, DAT_EP_STATE_UNCONNECTED);
  SAME(param.comm.domain, a.limits.ia_address_ptr->sa_family);
  SAME(param.comm.type, SOCK_STREAM);
  SAME(host_of(param.local_ia_address_ptr), host_of(a.limits.ia_address_ptr));
  SAME(param.local_port_qual, 0);
  SAME(param.remote_port_qual, 0);
  SAME(param.pz_handle, a.pz);
  SAME(param.recv_evd_handle, endpoint.recv_evd);
  SAME(param.request_evd_handle, endpoint.request_evd);
  SAME(param.connect_evd_handle, endpoint.connect_evd);
  SAME(param.srq_handle, nullptr);

  const DAT_EP_ATTR asked = options.attributes();
  const DAT_EP_ATTR& got = param.ep_attr;
  SAME(got.service_type, DAT_SERVICE_TYPE_RC);
  SAME(got.max_message_size, asked.max_message_size);
  SAME(got.max_rdma_size, asked.max_rdma_size);
  SAME(got.qos, asked.qos);
  SAME(got.recv_completion_flags, asked.recv_completion_flags);
  SAME(got.request_completion_flags, asked.request_completion_flags);
  SAME(got.srq_soft_hw, asked.srq_soft_hw);
  SAME(got.ep_transport_specific_count, 0);
  SAME(got.ep_provider_specific_count, 0);
  for (const auto field :
       {&DAT_EP_ATTR::max_recv_dtos, &DAT_EP_ATTR::max_request_dtos, &DAT_EP_ATTR::max_recv_iov,
        &DAT_EP_ATTR::max_request_iov, &DAT_EP_ATTR::max_rdma_read_in, &DAT_EP_ATTR::max_rdma_read_out,
        &DAT_EP_ATTR::max_rdma_read_iov, &DAT_EP_ATTR::max_rdma_write_iov}) {
    HOLDS(got.*field >= asked.*field);
  }
  GIVES(DAT_INVALID_PARAMETER, dat_ep_query(endpoint.handle, DAT_EP_FIELD_ALL, nullptr));
}

TEST_P(Endpoints, ConnectedOnesKnowEachOther) {
  connect();
  const DAT_EP_PARAM active = client.query();
  const DAT_EP_PARAM passive = server.query();
  SAME(active.ep_state, DAT_EP_STATE_CONNECTED);
  SAME(passive.ep_state, DAT_EP_STATE_CONNECTED);
  SAME(host_of(active.local_ia_address_ptr), host_of(a.limits.ia_address_ptr));
  SAME(host_of(active.remote_ia_address_ptr), host_of(b.limits.ia_address_ptr));
  SAME(host_of(passive.local_ia_address_ptr), host_of(b.limits.ia_address_ptr));
  SAME(host_of(passive.remote_ia_address_ptr), host_of(a.limits.ia_address_ptr));
  SAME(active.remote_port_qual, listener.qualifier);
  SAME(passive.local_port_qual, listener.qualifier);
  SAME(passive.remote_port_qual, active.local_port_qual);
  HOLDS(active.local_port_qual != 0);
}

TEST_P(Endpoints, DefaultAttributesCanBeFedBack) {
  OK(try_create(nullptr));
  const DAT_EP_ATTR defaults = made.query().ep_attr;
  HOLDS(defaults.max_recv_dtos >= 16 && defaults.max_request_dtos >= 16);
  HOLDS(defaults.max_recv_iov >= 4 && defaults.max_request_iov >= 4);
  HOLDS(defaults.max_rdma_read_in >= 4 && defaults.max_rdma_read_out >= 4);
  OK(try_create(&defaults));
  server = b.endpoint();
  establish(made, b.listen(), server);
  expect_delivery(a, made, b, server);
}

TEST_P(Endpoints, AttributesBeyondTheLimitsAreRefused) {
  const std::pair<DAT_COUNT DAT_EP_ATTR::*, DAT_COUNT> limits[] = {
      {&DAT_EP_ATTR::max_recv_dtos, a.limits.max_dto_per_ep},
      {&DAT_EP_ATTR::max_request_dtos, a.limits.max_dto_per_ep},
      {&DAT_EP_ATTR::max_recv_iov, a.limits.max_iov_segments_per_dto},
      {&DAT_EP_ATTR::max_request_iov, a.limits.max_iov_segments_per_dto},
      {&DAT_EP_ATTR::max_rdma_read_in, a.limits.max_rdma_read_per_ep_in},
      {&DAT_EP_ATTR::max_rdma_read_out, a.limits.max_rdma_read_per_ep_out}};
  for (const auto& [field, limit] : limits) {
    SCOPED_TRACE("limit " + std::to_string(limit));
    DAT_EP_ATTR attributes = EndpointOptions{}.attributes();
    attributes.*field = -1;
    GIVES(DAT_INVALID_PARAMETER, try_create(&attributes));
    attributes.*field = limit + 1U;
    GIVES(DAT_INVALID_PARAMETER, try_create(&attributes));

    // The limit itself is real: such an endpoint connects and works.
    attributes.*field = limit;
    OK(try_create(&attributes));
    server = b.endpoint();
    establish(made, b.listen(), server);
    expect_delivery(a, made, b, server);
    OK(dat_ep_free(made.handle));
  }
}

TEST_P(Endpoints, SenselessAttributesAreRefused) {
  DAT_EP_ATTR attributes = EndpointOptions{.recv_flags = DAT_COMPLETION_SUPPRESS_FLAG}.attributes();
  GIVES(DAT_INVALID_PARAMETER, try_create(&attributes));
  attributes = EndpointOptions{.depth = 0}.attributes();
  GIVES(DAT_INVALID_PARAMETER, try_create(&attributes));
  GIVES(DAT_INVALID_PARAMETER, dat_ep_create(a.ia, a.pz, dto_evd, dto_evd, connect_evd, nullptr, nullptr));
  GIVES(DAT_INVALID_HANDLE,
        dat_ep_create(a.ia, a.pz, connect_evd, dto_evd, connect_evd, nullptr, &made.handle));
  GIVES(DAT_INVALID_HANDLE,
        dat_ep_create(a.ia, a.pz, dto_evd, connect_evd, connect_evd, nullptr, &made.handle));
  GIVES(DAT_INVALID_HANDLE, dat_ep_create(a.ia, a.pz, dto_evd, dto_evd, dto_evd, nullptr, &made.handle));
  // No failed call kept a hold on anything.
  OK(dat_evd_free(dto_evd));
  OK(dat_evd_free(connect_evd));
  OK(dat_pz_free(a.pz));
}

TEST_P(Endpoints, ABareOneIsCompletedByModify) {
  create();
  OK(dat_ep_create(a.ia, nullptr, nullptr, nullptr, nullptr, nullptr, &client.handle));
  GIVES(DAT_INVALID_STATE, client.try_connect(listener));
  const DAT_EP_PARAM param{.pz_handle = a.pz,
                           .recv_evd_handle = client.recv_evd,
                           .request_evd_handle = client.request_evd,
                           .connect_evd_handle = client.connect_evd};
  OK(dat_ep_modify(client.handle, DAT_EP_FIELD_PZ_HANDLE, &param));
  GIVES(DAT_INVALID_STATE, client.try_connect(listener));
  OK(dat_ep_modify(
      client.handle,
      DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
      &param));
  establish(client, listener, server);
  expect_working();
}

TEST_P(Endpoints, ModifyChangesOnlyTheNamedFields) {
  create({.depth = 2});
  const Buffer early = a.buffer(8);
  client.recv(early, 0);
  DAT_EP_PARAM param{.recv_evd_handle = dto_evd};
  param.ep_attr.max_recv_dtos = 40;
  OK(dat_ep_modify(client.handle, DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &param));
  param = client.query();
  SAME(param.recv_evd_handle, dto_evd);
  SAME(param.request_evd_handle, client.request_evd);
  SAME(param.pz_handle, a.pz);
  HOLDS(param.ep_attr.max_recv_dtos >= 40);
  HOLDS(param.ep_attr.max_request_iov >= 4);
  OK(dat_evd_free(std::exchange(client.recv_evd, dto_evd)));
  GIVES(DAT_INVALID_STATE, dat_evd_free(dto_evd));

  for (int id = 1; id < 40; ++id) client.recv({}, id);
  establish(client, listener, server);
  server.send(b.buffer(8).fill(1), 0);
  client.received(0);
  HOLDS(early.holds(1));
}

TEST_P(Endpoints, AFailedModifyChangesNothing) {
  create();
  DAT_EP_PARAM param = client.query();
  param.recv_evd_handle = dto_evd;
  for (const DAT_EP_PARAM_MASK fixed :
       {DAT_EP_FIELD_IA_HANDLE, DAT_EP_FIELD_EP_STATE, DAT_EP_FIELD_LOCAL_IA_ADDRESS_PTR,
        DAT_EP_FIELD_LOCAL_PORT_QUAL, DAT_EP_FIELD_REMOTE_IA_ADDRESS_PTR, DAT_EP_FIELD_REMOTE_PORT_QUAL}) {
    GIVES(DAT_INVALID_PARAMETER, dat_ep_modify(client.handle, fixed | DAT_EP_FIELD_RECV_EVD_HANDLE, &param));
  }
  param.ep_attr.max_request_dtos = a.limits.max_dto_per_ep + 1;
  GIVES(DAT_INVALID_PARAMETER,
        dat_ep_modify(client.handle, DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS,
                      &param));
  GIVES(DAT_INVALID_PARAMETER, dat_ep_modify(client.handle, DAT_EP_FIELD_RECV_EVD_HANDLE, nullptr));
  establish(client, listener, server);
  GIVES(DAT_INVALID_STATE, dat_ep_modify(client.handle, DAT_EP_FIELD_RECV_EVD_HANDLE, &param));
  SAME(client.query().recv_evd_handle, client.recv_evd);
  OK(dat_evd_free(dto_evd));
  expect_working();
}

TEST_P(Endpoints, EachStateRefusesWhatItMust) {
  create();
  expect_no_requests(a, client);
  GIVES(DAT_INVALID_STATE, dat_ep_disconnect(client.handle, DAT_CLOSE_ABRUPT_FLAG));

  client.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  SAME(client.state(), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
  expect_no_requests(a, client);
  GIVES(DAT_INVALID_STATE, client.try_connect(listener));
  GIVES(DAT_INVALID_STATE, dat_ep_reset(client.handle));

  server.accept(request);
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  GIVES(DAT_INVALID_STATE, client.try_connect(listener));
  GIVES(DAT_INVALID_STATE, dat_ep_reset(client.handle));
  GIVES(DAT_INVALID_PARAMETER, dat_ep_disconnect(client.handle, static_cast<DAT_CLOSE_FLAGS>(7)));
  GIVES(DAT_INVALID_STATE, dat_evd_free(client.connect_evd));
  GIVES(DAT_INVALID_STATE, dat_evd_free(client.request_evd));
  expect_working();

  client.disconnect();
  client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  SAME(client.state(), DAT_EP_STATE_DISCONNECTED);
  GIVES(DAT_INVALID_STATE, client.try_connect(listener));
  client.disconnect();
  client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  client.expect_silence();
}

TEST_P(Endpoints, ResetOfAnUnconnectedOneKeepsItsReceives) {
  create();
  client.recv({}, 1);
  OK(dat_ep_reset(client.handle));
  establish(client, listener, server);
  server.send({}, 2);
  client.received(1);
}

TEST_P(Endpoints, StatusTellsWhichQueuesAreIdle) {
  connect();
  expect_idle(client, true, true);
  client.recv({}, 1);
  expect_idle(client, false, true);
  client.send({}, 2);
  expect_idle(client, false, false);
  server.recv({}, 3);
  client.completed(2);
  expect_idle(client, false, true);
  server.send({}, 4);
  client.received(1);
  expect_idle(client, true, true);
}

TEST_P(Endpoints, RecvQueryCountsPostedReceives) {
  connect();
  DAT_COUNT held = -1;
  DAT_COUNT span = -1;
  for (int id = 0; id < 3; ++id) server.recv({}, id);
  OK(dat_ep_recv_query(server.handle, &held, &span));
  SAME(held, 3);
  SAME(span, 3);
  client.send({}, 0);
  server.received(0);
  OK(dat_ep_recv_query(server.handle, &held, &span));
  SAME(held, 2);
}

ON_EVERY_ADAPTER(Endpoints);

}  // namespace
}  // namespace redat::test
