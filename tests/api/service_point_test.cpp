// Public, reserved and common service points, their request queues, and handoff.
#include "tests/support/fixture.h"

namespace redat::test {
namespace {

class ServicePoint : public TwoSides {
 protected:
  void SetUp() override { create(); }

  // Makes `server` the reserved endpoint, and `listener` its service point.
  void reserve() {
    listener = {b.vacant(), nullptr, b.evd(DAT_EVD_CR_FLAG)};
    OK(dat_rsp_create(b.ia, listener.qualifier, server.handle, listener.evd, &listener.handle));
  }

  void expect_established(Where where = {}) {
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    expect_working(where);
  }

  void expect_nobody_at(const Contact& contact, Where where = {}) const {
    const Endpoint caller = a.endpoint();
    caller.connect(contact);
    caller.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED, where);
  }

  // Side b's address with a free port in it.
  Contact common_address() const {
    Contact contact = b.vacant();
    contact.address.sin6_port = htons(contact.qualifier);
    return contact;
  }
};

TEST_P(ServicePoint, PspQuery) {
  const Listener providing = b.listen(4, DAT_PSP_PROVIDER_FLAG);
  DAT_PSP_PARAM param{};
  OK(dat_psp_query(providing.handle, DAT_PSP_FIELD_ALL, &param));
  SAME(param.ia_handle, b.ia);
  SAME(param.conn_qual, providing.qualifier);
  SAME(param.evd_handle, providing.evd);
  SAME(param.psp_flags, DAT_PSP_PROVIDER_FLAG);
  GIVES(DAT_INVALID_PARAMETER, dat_psp_query(providing.handle, DAT_PSP_FIELD_ALL, nullptr));
  GIVES(DAT_INVALID_STATE, dat_evd_free(providing.evd));
}

TEST_P(ServicePoint, BadPspsAreRefused) {
  const DAT_CONN_QUAL qualifier = b.vacant().qualifier;
  DAT_PSP_HANDLE psp = nullptr;
  GIVES(DAT_INVALID_HANDLE, dat_psp_create(b.ia, qualifier, server.recv_evd, DAT_PSP_CONSUMER_FLAG, &psp));
  GIVES(DAT_INVALID_HANDLE, dat_psp_create(b.ia, qualifier, nullptr, DAT_PSP_CONSUMER_FLAG, &psp));
  GIVES(DAT_INVALID_PARAMETER,
        dat_psp_create(b.ia, qualifier, listener.evd, static_cast<DAT_PSP_FLAGS>(6), &psp));
  GIVES(DAT_INVALID_PARAMETER, dat_psp_create(b.ia, qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, nullptr));
  GIVES(DAT_INVALID_PARAMETER, dat_psp_create_any(b.ia, nullptr, listener.evd, DAT_PSP_CONSUMER_FLAG, &psp));
  OK(dat_psp_create(b.ia, qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &psp));
}

TEST_P(ServicePoint, AQualifierHasOneOwner) {
  const Side other(target.far);
  DAT_EVD_HANDLE evd = other.evd(DAT_EVD_CR_FLAG);
  DAT_HANDLE made = nullptr;
  GIVES(DAT_CONN_QUAL_IN_USE,
        dat_psp_create(b.ia, listener.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &made));
  GIVES(DAT_CONN_QUAL_IN_USE,
        dat_psp_create(other.ia, listener.qualifier, evd, DAT_PSP_CONSUMER_FLAG, &made));
  GIVES(DAT_CONN_QUAL_IN_USE, dat_rsp_create(b.ia, listener.qualifier, server.handle, listener.evd, &made));
  SAME(server.state(), DAT_EP_STATE_UNCONNECTED);
  OK(dat_psp_free(listener.handle));
  OK(dat_psp_create(other.ia, listener.qualifier, evd, DAT_PSP_CONSUMER_FLAG, &made));
  client.connect(listener);
  expect_request(evd);
}

TEST_P(ServicePoint, AQualifierIsFreeAgainOnceItsConnectionsAreGone) {
  for (int round = 0; round < 3; ++round) {
    connect();
    server.disconnect();
    client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    OK(dat_ep_free(server.handle));
    OK(dat_psp_free(listener.handle));
    OK(dat_psp_create(b.ia, listener.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &listener.handle));
  }
}

TEST_P(ServicePoint, CreateAnyPicksFreeQualifiers) {
  Listener first = listener;
  OK(dat_psp_create_any(b.ia, &first.qualifier, first.evd, DAT_PSP_CONSUMER_FLAG, &first.handle));
  OK(dat_psp_create_any(b.ia, &listener.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &listener.handle));
  HOLDS(first.qualifier >= 1024 && listener.qualifier >= 1024 && first.qualifier != listener.qualifier);
  connect();
  expect_working();
}

TEST_P(ServicePoint, QualifiersMayExceedAPortNumber) {
  for (DAT_CONN_QUAL qualifier : {DAT_CONN_QUAL{65536}, DAT_CONN_QUAL{0xaffab1e}, DAT_CONN_QUAL{1} << 40}) {
    // These map onto ephemeral ports, which any connection may hold.
    while (DAT_GET_TYPE(dat_psp_create(b.ia, qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG,
                                       &listener.handle)) == DAT_CONN_QUAL_IN_USE) {
      REQUIRE(++qualifier % 1000 != 0);
    }
    listener.qualifier = qualifier;
    a.endpoint().connect(listener);
    const DAT_EVENT event = expect_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT);
    SAME(event.event_data.cr_arrival_event_data.conn_qual, qualifier);
  }
}

TEST_P(ServicePoint, FreeingAPspSparesItsRequestsAndConnections) {
  establish(client, listener, server);
  const Endpoint old_client = client;
  const Endpoint old_server = server;
  create();
  client.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  OK(dat_psp_free(listener.handle));
  expect_nobody_at(listener);
  server.accept(request);
  expect_established();
  expect_delivery(a, old_client, b, old_server);
}

TEST_P(ServicePoint, TheProviderMakesTheEndpointIfAsked) {
  listener = b.listen(4, DAT_PSP_PROVIDER_FLAG);
  client.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  DAT_EP_HANDLE own = std::exchange(server.handle, query_request(request).local_ep_handle);
  DAT_EP_PARAM param = server.query();
  SAME(param.ep_state, DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
  SAME(param.pz_handle, nullptr);
  SAME(param.connect_evd_handle, nullptr);
  GIVES(DAT_INVALID_STATE, dat_ep_free(server.handle));
  GIVES(DAT_INVALID_HANDLE, dat_cr_accept(request, own, 0, nullptr));

  param = Endpoint{own}.query();
  OK(dat_ep_modify(server.handle,
                   DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                       DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                   &param));
  OK(dat_cr_accept(request, nullptr, 0, nullptr));
  expect_established();
  OK(dat_ep_free(server.handle));
}

TEST_P(ServicePoint, RejectDestroysTheProvidersEndpoint) {
  listener = b.listen(4, DAT_PSP_PROVIDER_FLAG);
  client.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  DAT_EP_HANDLE provided = query_request(request).local_ep_handle;
  REQUIRE(provided != nullptr);
  OK(dat_cr_reject(request, 0, nullptr));
  client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  GIVES(DAT_INVALID_HANDLE, dat_ep_free(provided));
}

TEST_P(ServicePoint, AnRspConnectsItsEndpointOnce) {
  reserve();
  DAT_RSP_PARAM param{};
  OK(dat_rsp_query(listener.handle, DAT_RSP_FIELD_ALL, &param));
  SAME(param.ia_handle, b.ia);
  SAME(param.conn_qual, listener.qualifier);
  SAME(param.evd_handle, listener.evd);
  SAME(param.ep_handle, server.handle);
  SAME(server.state(), DAT_EP_STATE_RESERVED);
  GIVES(DAT_INVALID_STATE, dat_ep_free(server.handle));
  GIVES(DAT_INVALID_STATE, server.try_connect(listener));
  GIVES(DAT_INVALID_STATE,
        dat_rsp_create(b.ia, b.vacant().qualifier, server.handle, listener.evd, &param.ep_handle));

  client.connect(listener);
  const auto arrival =
      expect_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  SAME(query_request(arrival.cr_handle).local_ep_handle, server.handle);
  SAME(server.state(), DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
  GIVES(DAT_INVALID_STATE, dat_ep_free(server.handle));
  expect_nobody_at(listener);
  expect_empty(listener.evd);
  OK(dat_cr_accept(arrival.cr_handle, nullptr, 0, nullptr));
  expect_established();
  OK(dat_rsp_free(listener.handle));
  expect_working();
}

TEST_P(ServicePoint, AnRspGivesItsEndpointBack) {
  reserve();
  OK(dat_rsp_free(listener.handle));
  SAME(server.state(), DAT_EP_STATE_UNCONNECTED);

  reserve();
  client.connect(listener);
  OK(dat_cr_reject(expect_request(listener.evd), 0, nullptr));
  client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
  SAME(server.state(), DAT_EP_STATE_UNCONNECTED);
  OK(dat_rsp_free(listener.handle));

  OK(dat_ep_reset(client.handle));
  establish(client, b.listen(), server);
  expect_working();
}

TEST_P(ServicePoint, HandoffMovesTheRequest) {
  const Listener second = b.listen();
  client.connect(listener, "moved");
  DAT_CR_HANDLE request = expect_request(listener.evd);
  GIVES(DAT_INVALID_PARAMETER, dat_cr_handoff(request, b.vacant().qualifier));
  OK(dat_cr_handoff(request, second.qualifier));
  GIVES(DAT_INVALID_HANDLE, server.try_accept(request));

  const auto arrival =
      expect_event(second.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  SAME(arrival.sp_handle.psp_handle, second.handle);
  SAME(arrival.conn_qual, second.qualifier);
  const DAT_CR_PARAM param = query_request(arrival.cr_handle);
  HOLDS(carries(param.private_data, param.private_data_size, "moved"));
  server.accept(arrival.cr_handle);
  expect_established();
}

TEST_P(ServicePoint, HandoffFromAProvidingPspToAnRsp) {
  const Listener front = b.listen(4, DAT_PSP_PROVIDER_FLAG);
  reserve();
  client.connect(front);
  DAT_CR_HANDLE request = expect_request(front.evd);
  DAT_EP_HANDLE provided = query_request(request).local_ep_handle;
  OK(dat_cr_handoff(request, listener.qualifier));
  GIVES(DAT_INVALID_HANDLE, dat_ep_free(provided));
  request = expect_request(listener.evd);
  SAME(query_request(request).local_ep_handle, server.handle);
  OK(dat_cr_accept(request, nullptr, 0, nullptr));
  expect_established();
}

TEST_P(ServicePoint, ACspTakesCommonConnects) {
  const Contact contact = common_address();
  DAT_COMM comm{contact.address.sin6_family, SOCK_STREAM, IPPROTO_TCP};
  DAT_CSP_HANDLE csp = nullptr;
  {
    // The provider keeps its own copies.
    Contact address = contact;
    DAT_COMM temporary = comm;
    OK(dat_csp_create(b.ia, &temporary, address.socket_address(), listener.evd, &csp));
  }
  DAT_CSP_PARAM param{};
  OK(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
  SAME(param.ia_handle, b.ia);
  SAME(param.evd_handle, listener.evd);
  HOLDS(param.comm->domain == comm.domain && param.comm->type == comm.type &&
        param.comm->protocol == comm.protocol);
  SAME(host_of(param.address_ptr), host_of(contact.socket_address()));
  SAME(reinterpret_cast<sockaddr_in*>(param.address_ptr)->sin_port, contact.address.sin6_port);

  const Visit visit(target.near);
  char data[] = "common";
  GIVES(DAT_INVALID_PARAMETER, dat_ep_common_connect(client.handle, contact.socket_address(), 0, 6, data));
  OK(dat_ep_common_connect(client.handle, contact.socket_address(), microseconds(kPatience), 6, data));
  const auto arrival =
      expect_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  SAME(arrival.sp_handle.csp_handle, csp);
  const DAT_CR_PARAM request = query_request(arrival.cr_handle);
  HOLDS(carries(request.private_data, request.private_data_size, data));
  server.accept(arrival.cr_handle);
  expect_established();
  OK(dat_csp_free(csp));
  expect_nobody_at(contact);
  expect_working();
}

TEST_P(ServicePoint, BadCspsAreRefused) {
  Contact contact = common_address();
  const int family = contact.address.sin6_family;
  DAT_CSP_HANDLE csp = nullptr;
  for (DAT_COMM comm : {DAT_COMM{AF_UNIX, SOCK_STREAM, 0}, DAT_COMM{family, SOCK_DGRAM, 0},
                        DAT_COMM{family, SOCK_STREAM, IPPROTO_SCTP}}) {
    GIVES(DAT_COMM_NOT_SUPPORTED, dat_csp_create(b.ia, &comm, contact.socket_address(), listener.evd, &csp));
  }
  DAT_COMM comm{family, SOCK_STREAM, 0};
  GIVES(DAT_INVALID_PARAMETER, dat_csp_create(b.ia, nullptr, contact.socket_address(), listener.evd, &csp));
  contact.address.sin6_port = htons(listener.qualifier);
  GIVES(DAT_PORT_IN_USE, dat_csp_create(b.ia, &comm, contact.socket_address(), listener.evd, &csp));
  SAME(csp, nullptr);
}

TEST_P(ServicePoint, AStormFillsTheQueueAndNoMore) {
  constexpr int kBacklog = 8;
  constexpr int kClients = 64;
  const Listener narrow = b.listen(kBacklog);
  DAT_EVD_HANDLE dto = a.evd(DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE outcomes = a.evd(DAT_EVD_CONNECTION_FLAG, kClients);
  std::vector<Endpoint> clients(kClients);
  for (Endpoint& one : clients) {
    one = a.endpoint({.depth = 1, .recv_evd = dto, .request_evd = dto, .connect_evd = outcomes});
  }
  for (int round = 0; round < 2; ++round) {
    for (const Endpoint& one : clients) one.connect(narrow);
    for (int i = kBacklog; i < kClients; ++i) expect_event(outcomes, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    const auto overflow =
        expect_event(b.async_evd, DAT_ASYNC_ERROR_EVD_OVERFLOW).event_data.asynch_error_event_data;
    SAME(overflow.dat_handle, narrow.evd);
    SAME(overflow.reason, DAT_EVD_OVERFLOW_ERROR);
    for (DAT_EVENT event; dat_evd_dequeue(b.async_evd, &event) == DAT_SUCCESS;) continue;

    for (int i = 0; i < kBacklog; ++i) OK(dat_cr_reject(expect_request(narrow.evd), 0, nullptr));
    for (int i = 0; i < kBacklog; ++i) expect_event(outcomes, DAT_CONNECTION_EVENT_PEER_REJECTED);
    expect_quiet(outcomes);
    expect_empty(narrow.evd);
    for (const Endpoint& one : clients) OK(dat_ep_reset(one.handle));
  }
  establish(client, narrow, server);
  expect_working();
}

// The scale program repeats this ten thousand times and more.
TEST_P(ServicePoint, ObjectsAreFreedTheInstantTheirEventArrives) {
  const EndpointOptions active{.depth = 2,
                               .recv_evd = client.recv_evd,
                               .request_evd = client.request_evd,
                               .connect_evd = client.connect_evd};
  const EndpointOptions passive{.depth = 2,
                                .recv_evd = server.recv_evd,
                                .request_evd = server.request_evd,
                                .connect_evd = server.connect_evd};
  const auto stop = Clock::now() + 1s;
  for (int round = 0; round < 12 || Clock::now() < stop; ++round) {
    const Listener brief = b.listen_on(listener.evd);
    create(active, passive);
    client.connect(brief);
    DAT_CR_HANDLE request = expect_request(brief.evd);
    OK(dat_psp_free(brief.handle));
    server.accept(request);
    const Endpoint& first = round % 2 == 0 ? client : server;
    const Endpoint& second = round % 2 == 0 ? server : client;
    first.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    OK(dat_ep_free(first.handle));
    second.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    second.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    OK(dat_ep_free(second.handle));
  }
}

ON_EVERY_ADAPTER(ServicePoint);

}  // namespace
}  // namespace redat::test
