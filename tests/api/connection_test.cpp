// Connecting, accepting, rejecting and disconnecting.
#include "tests/support/fixture.h"

#include <sys/un.h>

#include <cstring>
#include <set>

namespace redat::test {
namespace {

class Connection : public TwoSides {
 protected:
  void SetUp() override { create(); }

  std::string longest_data(char first) const {
    std::string data(a.provider.max_private_data_size, '\0');
    for (char& byte : data) byte = first++;
    return data;
  }

  // Only verbs may pad.
  void expect_data(const void* data, DAT_COUNT size, const std::string& sent, Where where = {}) const {
    expect_true(carries(data, size, sent), "the private data is intact", where);
    if (!target.is_verbs()) expect_equal(size, sent.size(), "private_data_size", where);
  }

  void expect_both_disconnected(Where where = {}) const {
    for (const Endpoint& endpoint : {client, server}) {
      endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED, where);
      expect_equal(endpoint.state(), DAT_EP_STATE_DISCONNECTED, "the state", where);
    }
  }

  void reset_both() const {
    OK(dat_ep_reset(client.handle));
    OK(dat_ep_reset(server.handle));
  }
};

TEST_P(Connection, RequestDescribesItself) {
  client.connect(listener, "hello");
  const auto arrival =
      expect_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
  SAME(arrival.sp_handle.psp_handle, listener.handle);
  SAME(arrival.conn_qual, listener.qualifier);
  SAME(host_of(arrival.local_ia_address_ptr), host_of(b.limits.ia_address_ptr));
  SAME(arrival.truncate_flag, DAT_FALSE);

  DAT_CR_PARAM request;
  std::memset(&request, 0xee, sizeof request);
  OK(dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, &request));
  SAME(host_of(request.remote_ia_address_ptr), host_of(a.limits.ia_address_ptr));
  SAME(request.local_ep_handle, nullptr);
  expect_data(request.private_data, request.private_data_size, "hello");
  GIVES(DAT_INVALID_PARAMETER, dat_cr_query(arrival.cr_handle, DAT_CR_FIELD_ALL, nullptr));

  server.accept(arrival.cr_handle);
  GIVES(DAT_INVALID_HANDLE, dat_cr_reject(arrival.cr_handle, 0, nullptr));
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  SAME(request.remote_port_qual, client.query().local_port_qual);
}

TEST_P(Connection, PrivateDataTravelsBothWays) {
  for (const size_t size : {size_t{0}, size_t{1}, size_t{48}, longest_data(0).size()}) {
    create();
    const std::string question = longest_data('a').substr(0, size);
    const std::string answer = longest_data('A').substr(0, size);
    // The caller's copy is its own again as soon as the call returns.
    client.connect(listener, std::string(question));
    DAT_CR_HANDLE request = expect_request(listener.evd);
    const DAT_CR_PARAM param = query_request(request);
    expect_data(param.private_data, param.private_data_size, question);
    server.accept(request, std::string(answer));
    const auto established = client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    SAME(server.expect(DAT_CONNECTION_EVENT_ESTABLISHED).private_data_size, 0);

    // The provider's copy outlives the connection.
    server.disconnect();
    expect_both_disconnected();
    expect_data(established.private_data, established.private_data_size, answer);
  }
}

TEST_P(Connection, RequestDataCanBeEditedAndPassedToAccept) {
  client.connect(listener, "ping");
  DAT_CR_HANDLE request = expect_request(listener.evd);
  DAT_CR_PARAM param{};
  OK(dat_cr_query(request, static_cast<DAT_CR_PARAM_MASK>(0x0f), &param));
  static_cast<char*>(param.private_data)[1] = 'o';
  OK(dat_cr_accept(request, server.handle, 4, param.private_data));
  const auto established = client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_data(established.private_data, established.private_data_size, "pong");
}

TEST_P(Connection, BadConnectsChangeNothing) {
  const auto connect_with = [&](sockaddr* address, DAT_COUNT size, DAT_QOS qos, DAT_CONNECT_FLAGS flags) {
    return dat_ep_connect(client.handle, address, listener.qualifier, 1000000, size, nullptr, qos, flags);
  };
  sockaddr* good = listener.socket_address();
  sockaddr_un local{AF_UNIX};
  GIVES(DAT_INVALID_PARAMETER, client.try_connect(listener, {}, 0));
  GIVES(DAT_INVALID_PARAMETER, client.try_connect(listener, longest_data(1) + "x"));
  GIVES(DAT_INVALID_PARAMETER, connect_with(good, -1, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  GIVES(DAT_INVALID_PARAMETER, connect_with(good, 4, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  GIVES(DAT_MODEL_NOT_SUPPORTED, connect_with(good, 0, DAT_QOS_PREMIUM, DAT_CONNECT_DEFAULT_FLAG));
  if (!a.provider.supports_multipath) {
    GIVES(DAT_MODEL_NOT_SUPPORTED,
          connect_with(good, 0, DAT_QOS_BEST_EFFORT, DAT_CONNECT_MULTIPATH_REQUIRED_FLAG));
  }
  GIVES(DAT_INVALID_ADDRESS,
        connect_with(reinterpret_cast<sockaddr*>(&local), 0, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  const DAT_RETURN no_address = connect_with(nullptr, 0, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
  HOLDS(DAT_GET_TYPE(no_address) == DAT_INVALID_ADDRESS || DAT_GET_TYPE(no_address) == DAT_INVALID_PARAMETER);
  SAME(client.state(), DAT_EP_STATE_UNCONNECTED);
  expect_quiet(listener.evd);
  establish(client, listener, server);
}

TEST_P(Connection, BadAnswersLeaveTheRequestUsable) {
  connect();
  const Endpoint taken = server;
  create();
  client.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  std::string too_long(64 * kKiB, 'x');
  GIVES(DAT_INVALID_PARAMETER, server.try_accept(request, too_long));
  GIVES(DAT_INVALID_PARAMETER, dat_cr_accept(request, server.handle, -1, too_long.data()));
  GIVES(DAT_INVALID_PARAMETER, dat_cr_accept(request, server.handle, 4, nullptr));
  GIVES(DAT_INVALID_HANDLE, dat_cr_accept(request, nullptr, 0, nullptr));
  GIVES(DAT_INVALID_STATE, taken.try_accept(request));
  GIVES(DAT_INVALID_PARAMETER, dat_cr_reject(request, too_long.size(), too_long.data()));
  GIVES(DAT_INVALID_PARAMETER, dat_cr_reject(request, 4, nullptr));
  SAME(server.state(), DAT_EP_STATE_UNCONNECTED);
  SAME(taken.state(), DAT_EP_STATE_CONNECTED);
  server.accept(request);
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_working();
}

TEST_P(Connection, ThePortInTheAddressIsIgnored) {
  listener.address.sin6_port = htons(9);
  establish(client, listener, server);
  SAME(client.query().remote_port_qual, listener.qualifier);
}

TEST_P(Connection, RejectCarriesItsData) {
  for (std::string data : {std::string(), std::string("busy"), longest_data(1)}) {
    client.recv({}, 7);
    client.connect(listener);
    OK(dat_cr_reject(expect_request(listener.evd), data.size(), data.data()));
    const auto rejected = client.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
    expect_data(rejected.private_data, rejected.private_data_size, data);
    SAME(client.state(), DAT_EP_STATE_DISCONNECTED);
    expect_flushed(client.recv_evd, 7);
    OK(dat_ep_reset(client.handle));
  }
  client.expect_silence();
}

TEST_P(Connection, AFailedEndpointCanBeResetAndUsed) {
  client.recv({}, 1);
  client.connect(b.vacant());
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  expect_flushed(client.recv_evd, 1);
  OK(dat_ep_reset(client.handle));
  SAME(client.state(), DAT_EP_STATE_UNCONNECTED);

  const Buffer sink = a.buffer(64);
  client.recv(sink, 2);
  establish(client, listener, server);
  server.send(b.buffer(64).fill(1), 3);
  client.received(2);
  HOLDS(sink.holds(1));
}

TEST_P(Connection, AListenerMayComeALittleLate) {
  // The grace is a quarter of a second, so a round in which this thread was held up proves nothing.
  eventually("a round is quick enough", [&] {
    const Contact contact = b.vacant();
    client = a.endpoint();
    const auto start = Clock::now();
    client.connect(contact);
    std::this_thread::sleep_for(20ms);
    OK(dat_psp_create(b.ia, contact.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG, &listener.handle));
    if (Clock::now() - start < 100ms) return true;
    OK(dat_ep_free(client.handle));
    listener = b.listen();
    return false;
  });
  server.accept(expect_request(listener.evd));
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

TEST_P(Connection, AnUnansweredRequestTimesOut) {
  client.recv({}, 1);
  const auto start = Clock::now();
  OK(client.try_connect(listener, {}, microseconds(400ms)));
  client.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
  HOLDS(Clock::now() - start >= 400ms);
  SAME(client.state(), DAT_EP_STATE_DISCONNECTED);
  expect_flushed(client.recv_evd, 1);
  client.expect_silence();
}

TEST_P(Connection, TheTimeoutEndsWithTheHandshake) {
  const auto start = Clock::now();
  OK(client.try_connect(listener, {}, microseconds(1s)));
  server.accept(expect_request(listener.evd));
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  std::this_thread::sleep_until(start + 1s);
  client.expect_silence();
  expect_working();
}

TEST_P(Connection, AcceptFailsOnceTheRequesterHasGivenUp) {
  OK(client.try_connect(listener, {}, DAT_TIMEOUT_INFINITE));
  DAT_CR_HANDLE request = expect_request(listener.evd);
  client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  server.recv({}, 1);
  server.accept(request);
  server.expect(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  SAME(server.state(), DAT_EP_STATE_DISCONNECTED);
  expect_flushed(server.recv_evd, 1);
  server.expect_silence();
  client.expect_silence();
}

TEST_P(Connection, AnAbandonedRequestCanBeRejected) {
  client.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  OK(dat_ep_free(client.handle));
  expect_quiet(client.connect_evd);
  OK(dat_cr_reject(request, 0, nullptr));
  connect();
}

TEST_P(Connection, DupConnectReachesTheSameListener) {
  const Endpoint second = a.endpoint();
  char data[] = "again";
  const auto duplicate = [&] {
    const Visit visit(target.near);
    return dat_ep_dup_connect(second.handle, client.handle, microseconds(kPatience), 5, data,
                              DAT_QOS_BEST_EFFORT);
  };
  GIVES(DAT_INVALID_STATE, duplicate());
  establish(client, listener, server);
  require_success(duplicate(), "dat_ep_dup_connect");
  DAT_CR_HANDLE request = expect_request(listener.evd);
  const DAT_CR_PARAM param = query_request(request);
  expect_data(param.private_data, param.private_data_size, data);
  const Endpoint answer = b.endpoint();
  answer.accept(request);
  second.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_delivery(a, second, b, answer);
  expect_working();
}

TEST_P(Connection, EitherSideDisconnectsEitherWayAndBothAreReused) {
  for (const Endpoint& leaver : {client, server}) {
    for (const DAT_CLOSE_FLAGS how : {DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG}) {
      establish(client, listener, server);
      expect_working();
      leaver.disconnect(how);
      expect_both_disconnected();
      client.expect_silence();
      expect_empty(server.connect_evd);
      reset_both();
    }
  }
  expect_empty(a.async_evd);
  expect_empty(b.async_evd);
}

TEST_P(Connection, BothSidesDisconnectAtOnce) {
  for (int round = 0; round < 20; ++round) {
    establish(client, listener, server);
    in_parallel(2, [&](int side) {
      (side == 0 ? client : server).disconnect(static_cast<DAT_CLOSE_FLAGS>((round >> side) & 1));
    });
    expect_both_disconnected();
    reset_both();
  }
  client.expect_silence();
  server.expect_silence();
}

TEST_P(Connection, DisconnectTheInstantItIsEstablished) {
  for (int round = 0; round < 20; ++round) {
    client.connect(listener);
    server.accept(expect_request(listener.evd));
    client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    client.disconnect();
    server.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    expect_both_disconnected();
    reset_both();
  }
}

TEST_P(Connection, FreeingAnEndpointDisconnectsItsPeer) {
  establish(client, listener, server);
  client.recv({}, 1);
  client.send({}, 2);
  OK(dat_ep_free(client.handle));
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  client.expect_silence();
  server.expect_silence();
}

TEST_P(Connection, GracefulDisconnectWaitsForPostedRequests) {
  establish(client, listener, server);
  const Buffer source = a.buffer(100 * kKiB).fill(1);
  const Buffer sink = b.buffer(100 * kKiB);
  client.send(source, 1);
  client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  client.expect_silence();
  SAME(client.state(), DAT_EP_STATE_DISCONNECT_PENDING);
  GIVES(DAT_INVALID_STATE, client.try_send(source, 2));
  GIVES(DAT_INVALID_STATE, dat_ep_reset(client.handle));

  server.recv(sink, 3);
  client.completed(1);
  server.received(3);
  HOLDS(sink.holds(1));
  expect_both_disconnected();
}

TEST_P(Connection, EitherSideCutsAGracefulDisconnectShort) {
  for (const Endpoint& impatient : {client, server}) {
    establish(client, listener, server);
    client.send({}, 1);
    client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    impatient.disconnect();
    expect_both_disconnected();
    expect_flushed(client.request_evd, 1);
    client.expect_silence();
    reset_both();
  }
}

TEST_P(Connection, OnASharedEvdSuccessesComeBeforeTheEnd) {
  constexpr int kCount = 50;
  const auto all_on_one = [](const Side& side) {
    DAT_EVD_HANDLE evd = side.evd(join(DAT_EVD_DTO_FLAG, DAT_EVD_CONNECTION_FLAG), 2 * kCount);
    return EndpointOptions{.recv_evd = evd, .request_evd = evd, .connect_evd = evd};
  };
  connect(all_on_one(a), all_on_one(b));
  for (int id = 0; id < kCount; ++id) server.recv({}, id);
  for (int id = 0; id < kCount; ++id) client.send({}, id);
  client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
  for (int id = 0; id < kCount; ++id) {
    client.completed(id);
    server.received(id);
  }
  expect_both_disconnected();
}

TEST_P(Connection, EitherSideMaySendTheInstantItIsEstablished) {
  for (const bool client_first : {true, false}) {
    DAT_EVD_HANDLE merged = b.evd(join(DAT_EVD_DTO_FLAG, DAT_EVD_CONNECTION_FLAG));
    create({}, {.recv_evd = merged, .connect_evd = merged});
    const Endpoint& first = client_first ? client : server;
    const Endpoint& second = client_first ? server : client;
    second.recv({}, 1);
    client.connect(listener);
    server.accept(expect_request(listener.evd));
    first.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    first.send({}, 2);
    first.completed(2);
    second.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    second.received(1);
  }
}

TEST_P(Connection, ManyAreAcceptedBeforeAnyIsReaped) {
  constexpr int kCount = 50;
  const Listener wide = b.listen(kCount);
  const auto sharing = [](const Side& side) {
    DAT_EVD_HANDLE dto = side.evd(DAT_EVD_DTO_FLAG);
    return EndpointOptions{
        .depth = 2, .recv_evd = dto, .request_evd = dto, .connect_evd = side.evd(DAT_EVD_CONNECTION_FLAG, 4)};
  };
  const EndpointOptions active = sharing(a);
  const EndpointOptions passive = sharing(b);
  for (int i = 0; i < kCount; ++i) a.endpoint(active).connect(wide);
  for (int i = 0; i < kCount; ++i) b.endpoint(passive).accept(expect_request(wide.evd));
  std::set<DAT_EP_HANDLE> established;
  for (DAT_EVD_HANDLE evd : {active.connect_evd, passive.connect_evd}) {
    for (int i = 0; i < kCount; ++i) {
      established.insert(
          expect_event(evd, DAT_CONNECTION_EVENT_ESTABLISHED).event_data.connect_event_data.ep_handle);
    }
  }
  SAME(established.size(), 2 * kCount);
}

ON_EVERY_ADAPTER(Connection);

}  // namespace
}  // namespace redat::test
