// The IB extensions: atomics, immediate data, counters, open and close query, and datagram endpoints.
#include "tests/support/fixture.h"

#include <array>
#include <set>

namespace redat::test {
namespace {

// Waits for an extension's completion, and checks how it describes itself.
DAT_EVENT expect_extended(DAT_EVD_HANDLE evd, uint64_t id, DAT_IB_EXT_TYPE type, DAT_IB_DTOS operation,
                          Where where = {}) {
  const DAT_EVENT event = expect_event(evd, DAT_IB_DTO_EVENT, where);
  expect_equal(completion_of(event).user_cookie.as_64, id, "the cookie", where);
  expect_equal(completion_of(event).status, DAT_DTO_SUCCESS, "the status", where);
  expect_equal(completion_of(event).operation, operation, "the operation", where);
  expect_equal(extension_of(event).type, type, "the extension's type", where);
  expect_equal(extension_of(event).status, DAT_OP_SUCCESS, "the extension's status", where);
  return event;
}

DAT_RETURN try_add(const Endpoint& endpoint, uint64_t amount, const Buffer& old, DAT_RMR_TRIPLET word) {
  DAT_LMR_TRIPLET local = old.local();
  return dat_ib_post_fetch_and_add(endpoint.handle, amount, &local, cookie(1), &word, Endpoint::kPlain);
}

uint64_t add(const Endpoint& endpoint, uint64_t amount, const Buffer& old, const Buffer& word) {
  require_success(try_add(endpoint, amount, old, word.remote()), "dat_extension_op");
  expect_extended(endpoint.request_evd, 1, DAT_IB_FETCH_AND_ADD, DAT_IB_DTO_FETCH_ADD);
  return old.last_word();
}

class Extension : public TwoSides {
 protected:
  void SetUp() override { connect(); }

  bool has(const char* attribute) const { return a.attribute(attribute) == "TRUE"; }

  DAT_RETURN try_write_immediate(const Segments& from, DAT_RMR_TRIPLET to, uint32_t value) const {
    return dat_ib_post_rdma_write_immed(client.handle, from.count(), from.data(), cookie(2), &to, value,
                                        Endpoint::kPlain);
  }

  template <size_t kAll>
  static std::array<DAT_UINT64, kAll> counters(DAT_HANDLE object, bool reset = false) {
    std::array<DAT_UINT64, kAll> values{};
    require_success(dat_ib_query_counters(object, kAll, values.data(), reset), "dat_extension_op");
    return values;
  }

  Buffer old = a.buffer(8);
  Buffer word = b.buffer(8);
};

TEST_P(Extension, FetchAndAddWorksInHostOrderAndWraps) {
  SKIP_WITHOUT(has(DAT_IB_ATTR_FETCH_AND_ADD));
  word.set_last_word(0x01020304ffffffff);
  SAME(add(client, 1, old, word), 0x01020304ffffffff);
  SAME(add(client, ~uint64_t{4}, old, word), 0x0102030500000000);
  SAME(word.last_word(), 0x01020304fffffffb);
}

TEST_P(Extension, CompareAndSwapSwapsOnlyOnAMatch) {
  SKIP_WITHOUT(has(DAT_IB_ATTR_CMP_AND_SWAP));
  constexpr uint64_t kStart = 0x1111222233334444;
  word.set_last_word(kStart);
  DAT_LMR_TRIPLET local = old.local();
  DAT_RMR_TRIPLET remote = word.remote();
  for (const uint64_t guess : {kStart ^ (uint64_t{1} << 63), kStart}) {
    OK(dat_ib_post_cmp_and_swap(client.handle, guess, ~kStart, &local, cookie(1), &remote, Endpoint::kPlain));
    expect_extended(client.request_evd, 1, DAT_IB_CMP_AND_SWAP, DAT_IB_DTO_CMP_SWAP);
    SAME(old.last_word(), kStart);
    SAME(word.last_word(), guess == kStart ? ~kStart : kStart);
  }
}

TEST_P(Extension, AtomicsFromManyEndpointsNeverCollide) {
  SKIP_WITHOUT(has(DAT_IB_ATTR_FETCH_AND_ADD));
  constexpr int kThreads = 3;
  constexpr int kEach = 100;
  std::vector<Endpoint> clients;
  for (int i = 0; i < kThreads; ++i) {
    connect();
    clients.push_back(client);
  }
  std::vector<uint64_t> tickets(kThreads * kEach);
  in_parallel(kThreads, [&](int thread) {
    const Buffer own = a.buffer(8);
    for (int i = 0; i < kEach; ++i) tickets[thread * kEach + i] = add(clients[thread], 1, own, word);
  });
  SAME(std::set(tickets.begin(), tickets.end()).size(), tickets.size());
  SAME(word.last_word(), tickets.size());
}

TEST_P(Extension, AnAtomicSeesEarlierWrites) {
  SKIP_WITHOUT(has(DAT_IB_ATTR_FETCH_AND_ADD));
  const Buffer source = a.buffer(256 * kKiB).fill(1);
  const Buffer sink = b.buffer(source.size);
  client.write(source, sink.remote(), 0, DAT_COMPLETION_SUPPRESS_FLAG);
  SAME(add(client, 1, old, sink.from(sink.size - 8)), source.last_word());
}

TEST_P(Extension, AnAtomicNeedsItsPrivilegeAndAnAlignedWord) {
  SKIP_WITHOUT(has(DAT_IB_ATTR_FETCH_AND_ADD));
  HOLDS(try_add(client, 1, old.first(4), word.remote()) != DAT_SUCCESS);
  const Buffer ordinary = b.buffer(8, DAT_MEM_PRIV_ALL_FLAG);
  OK(try_add(client, 1, old, ordinary.remote()));
  expect_broken_by(1, DAT_DTO_ERR_REMOTE_ACCESS);
  HOLDS(ordinary.is_clear());

  // Either side may be the one to notice a misaligned word.
  connect();
  const Buffer wide = b.buffer(16);
  if (const DAT_RETURN result = try_add(client, 1, old, wide.slice(3, 8).remote()); result == DAT_SUCCESS) {
    HOLDS(completion_of(next_event(client.request_evd)).status != DAT_DTO_SUCCESS);
  } else {
    GIVES(DAT_INVALID_PARAMETER, result);
  }
  HOLDS(wide.is_clear());
}

TEST_P(Extension, ImmediateDataUsesUpAReceiveWithoutTouchingIt) {
  SKIP_WITHOUT(has(DAT_IB_ATTR_IMMED_DATA));
  for (const size_t size : {size_t{0}, size_t{40}, 300 * kKiB}) {
    const Buffer source = a.buffer(size + 1).first(size).fill(1);
    const Buffer sink = b.buffer(size + 1).first(size);
    OK(try_write_immediate({source.first(size / 2), source.from(size / 2)}, sink.remote(),
                           0x01020304 + size));
    expect_quiet(client.request_evd);
    server.recv(word, 3);
    const DAT_EVENT arrived =
        expect_extended(server.recv_evd, 3, DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED);
    HOLDS(sink.holds(1) && word.is_clear());
    SAME(extension_of(arrived).val.immed.data, 0x01020304 + size);
    SAME(completion_of(arrived).transfered_length, size);
    expect_extended(client.request_evd, 2, DAT_IB_RDMA_WRITE_IMMED, DAT_IB_DTO_RDMA_WRITE_IMMED);
  }
}

TEST_P(Extension, ItsOperationsAreFlushedLikeOthers) {
  SKIP_WITHOUT(has(DAT_IB_ATTR_IMMED_DATA) && has(DAT_IB_ATTR_FETCH_AND_ADD));
  GIVES(DAT_INVALID_STATE, try_add(a.endpoint(), 1, old, word.remote()));
  client.send({}, 0);
  OK(try_add(client, 1, old, word.remote()));
  OK(try_write_immediate(old, word.remote(), 0));
  client.disconnect();
  expect_flushed(client.request_evd, 0, 3);
}

TEST_P(Extension, UnknownOperationsAreRefused) {
  HOLDS(dat_extension_op(client.handle, 999) != DAT_SUCCESS);
  HOLDS(dat_ib_post_fetch_and_add(client.handle, 1, nullptr, cookie(0), nullptr, Endpoint::kPlain) !=
        DAT_SUCCESS);
  expect_working();
}

TEST_P(Extension, EndpointCountersCountOperationsAndBytes) {
  const Buffer near = a.buffer(100);
  const Buffer far = b.buffer(100);
  for (int id = 0; id < 2; ++id) {
    server.recv(far, id);
    client.send(near.first(10), id);
    server.received(id);
  }
  client.write(near.first(30), far.remote(), 2);
  client.read(near.first(50), far.remote(), 3);
  for (int id = 0; id < 4; ++id) client.completed(id);

  const auto received = counters<DCNT_EP_ALL_COUNTERS>(server.handle);
  SAME(received[DCNT_EP_POST_RECV], 2);
  SAME(received[DCNT_EP_RECV], 2);
  SAME(received[DCNT_EP_RECV_DATA], 20);
  DAT_UINT64 one[2] = {0, 77};
  OK(dat_ib_query_counters(client.handle, DCNT_EP_POST_SEND_DATA, one, 0));
  SAME(one[0], 20);
  SAME(one[1], 77);
  const auto sent = counters<DCNT_EP_ALL_COUNTERS>(client.handle, true);
  SAME(sent[DCNT_EP_CONNECT], 1);
  SAME(sent[DCNT_EP_POST_SEND], 2);
  SAME(sent[DCNT_EP_POST_WRITE], 1);
  SAME(sent[DCNT_EP_POST_WRITE_DATA], 30);
  SAME(sent[DCNT_EP_POST_READ], 1);
  SAME(sent[DCNT_EP_POST_READ_DATA], 50);
  for (const DAT_UINT64 value : counters<DCNT_EP_ALL_COUNTERS>(client.handle)) SAME(value, 0);
  GIVES(DAT_INVALID_PARAMETER, dat_ib_query_counters(client.handle, DCNT_EP_ALL_COUNTERS + 1, one, 0));
  GIVES(DAT_INVALID_HANDLE, dat_ib_query_counters(a.pz, 0, one, 0));
}

TEST_P(Extension, AdapterAndEvdCountersCountCalls) {
  OK(dat_pz_free(b.zone()));
  const auto adapter = counters<DCNT_IA_ALL_COUNTERS>(b.ia);
  SAME(adapter[DCNT_IA_PZ_CREATE], 2);
  SAME(adapter[DCNT_IA_PZ_FREE], 1);
  SAME(adapter[DCNT_IA_LMR_CREATE], 1);
  SAME(adapter[DCNT_IA_EP_CREATE], 1);
  SAME(adapter[DCNT_IA_PSP_CREATE], 1);
  SAME(adapter[DCNT_IA_SP_CR], 1);
  SAME(adapter[DCNT_IA_SP_CR_ACCEPTED], 1);

  DAT_EVD_HANDLE evd = a.evd(DAT_EVD_SOFTWARE_FLAG);
  post_software_event(evd);
  next_event(evd);
  expect_empty(evd);
  const auto events = counters<DCNT_EVD_ALL_COUNTERS>(evd);
  SAME(events[DCNT_EVD_WAIT], 1);
  SAME(events[DCNT_EVD_DEQUEUE], 1);
  SAME(events[DCNT_EVD_DEQUEUE_NOT_FOUND], 1);

  testing::internal::CaptureStdout();
  const DAT_RETURN printed = dat_ib_print_counters(b.ia, DCNT_IA_ALL_COUNTERS, 0);
  HOLDS(testing::internal::GetCapturedStdout().find("DCNT_IA_PZ_CREATE") != std::string::npos);
  OK(printed);
}

TEST_P(Extension, OpenQueryDescribesAnAdapterByName) {
  const Visit visit(target.near);
  DAT_IA_HANDLE handle = nullptr;
  DAT_IA_ATTR limits{};
  DAT_PROVIDER_ATTR provider{};
  OK(dat_ib_open_query(target.near.adapter.c_str(), &handle, DAT_IA_FIELD_ALL, &limits,
                       DAT_PROVIDER_FIELD_ALL, &provider));
  SAME(host_of(limits.ia_address_ptr), host_of(a.limits.ia_address_ptr));
  SAME(limits.max_dto_per_ep, a.limits.max_dto_per_ep);
  SAME(provider.max_private_data_size, a.provider.max_private_data_size);
  OK(dat_ib_close_query(handle));
  GIVES(DAT_INVALID_HANDLE, dat_ib_close_query(handle));
  GIVES(DAT_PROVIDER_NOT_FOUND,
        dat_ib_open_query("no-such-adapter", &handle, DAT_IA_FIELD_ALL, &limits, 0, nullptr));
  expect_working();
}

ON_EVERY_ADAPTER(Extension);

class Datagram : public TwoSides {
 protected:
  // What each side of a handshake learns about the other.
  struct Route {
    DAT_IB_EXTENSION_EVENT_DATA to_passive;
    DAT_IB_EXTENSION_EVENT_DATA to_active;
  };

  void SetUp() override {
    SKIP_WITHOUT(a.attribute(DAT_IB_ATTR_UD) == "TRUE");
    create({.service = kDatagram}, {.service = kDatagram});
  }

  DAT_CR_HANDLE request_from(const Endpoint& active, std::string_view data, Where where = {}) const {
    active.connect(listener, data, where);
    return expect_datagram_request(listener.evd, where);
  }

  static DAT_IB_EXTENSION_EVENT_DATA expect_outcome(const Endpoint& endpoint, int number,
                                                    DAT_IB_EXT_TYPE type, std::string_view data,
                                                    Where where = {}) {
    const DAT_EVENT event = expect_event(endpoint.connect_evd, number, where);
    const DAT_CONNECTION_EVENT_DATA& connection = event.event_data.connect_event_data;
    expect_equal(connection.ep_handle, endpoint.handle, "ep_handle", where);
    expect_true(carries(connection.private_data, connection.private_data_size, data), "the private data",
                where);
    expect_equal(extension_of(event).type, type, "the extension's type", where);
    return extension_of(event);
  }

  Route introduce(const Endpoint& active, const Endpoint& passive, Where where = {}) const {
    passive.accept(request_from(active, "question", where), "answer", where);
    constexpr int kEstablished = DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
    return {expect_outcome(active, kEstablished, DAT_IB_UD_REMOTE_AH, "answer", where),
            expect_outcome(passive, kEstablished, DAT_IB_UD_PASSIVE_REMOTE_AH, "question", where)};
  }

  static void expect_datagram(Side& from_side, const Endpoint& from, const DAT_IB_EXTENSION_EVENT_DATA& route,
                              Side& to_side, const Endpoint& to, size_t size = 100, Where where = {}) {
    const Buffer source = from_side.buffer(size + 1).first(size).fill(size);
    const Buffer sink = to_side.buffer(kRoutingHeader + size);
    to.recv({sink.first(10), sink.from(10)}, 2);
    from.send_datagram({source.first(size / 3), source.from(size / 3)}, route.remote_ah, 1, where);
    expect_extended(from.request_evd, 1, DAT_IB_UD_SEND, DAT_IB_DTO_SEND_UD, where);
    const DAT_EVENT arrived = expect_extended(to.recv_evd, 2, DAT_IB_UD_RECV, DAT_IB_DTO_RECV_UD, where);
    expect_equal(completion_of(arrived).transfered_length, sink.size, "the length", where);
    expect_true(sink.from(kRoutingHeader).holds(size), "the payload is intact", where);
  }
};

TEST_P(Datagram, TravelsBothWaysUpToOneMtu) {
  const Route route = introduce(client, server);
  SAME(host_of(reinterpret_cast<const sockaddr*>(&route.to_passive.remote_ah.ia_addr)),
       host_of(b.limits.ia_address_ptr));
  const size_t mtu = std::stoul(a.attribute("DAT_IB_TRANSPORT_MTU"));
  HOLDS(client.try_send_datagram(a.buffer(mtu + 1), route.to_passive.remote_ah, 1) != DAT_SUCCESS);
  for (const size_t size : {size_t{0}, size_t{1}, size_t{200}, mtu}) {
    expect_datagram(a, client, route.to_passive, b, server, size);
    expect_datagram(b, server, route.to_active, a, client, size);
  }
}

TEST_P(Datagram, OneEndpointReachesMany) {
  std::vector<std::pair<Endpoint, Route>> peers;
  for (int i = 0; i < 4; ++i) {
    const Endpoint peer = b.endpoint({.service = kDatagram});
    peers.emplace_back(peer, introduce(client, peer));
  }
  for (const auto& [peer, route] : peers) {
    expect_datagram(a, client, route.to_passive, b, peer);
    expect_datagram(b, peer, route.to_active, a, client);
  }
}

TEST_P(Datagram, ManyHandshakesRunAtOnceOnOneEndpoint) {
  constexpr int kCount = 10;
  for (int i = 0; i < kCount; ++i) client.connect(listener, std::string(1, 'a' + i));
  for (int i = 0; i < kCount; ++i) {
    DAT_CR_HANDLE request = expect_datagram_request(listener.evd);
    const DAT_CR_PARAM param = query_request(request);
    OK(dat_cr_accept(request, server.handle, 1, param.private_data));
  }
  for (const Endpoint& endpoint : {client, server}) {
    // Each event has its own copy of the data, however late it is read.
    std::vector<DAT_EVENT> events(kCount);
    for (DAT_EVENT& event : events)
      event = expect_event(endpoint.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
    std::set<char> letters;
    for (const DAT_EVENT& event : events)
      letters.insert(*static_cast<char*>(event.event_data.connect_event_data.private_data));
    SAME(letters.size(), kCount);
    endpoint.expect_silence();
  }
}

TEST_P(Datagram, AFailedHandshakeLeavesTheEndpointWorking) {
  const Route route = introduce(client, server);
  char reason[] = "no";
  OK(dat_cr_reject(request_from(client, "may I"), 2, reason));
  expect_outcome(client, DAT_IB_UD_CONNECTION_REJECT_EVENT, DAT_IB_UD_CONNECT_REJECT, reason);
  OK(client.try_connect(b.vacant(), {}, microseconds(300ms)));
  expect_outcome(client, DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR, {});
  client.disconnect();
  expect_datagram(a, client, route.to_passive, b, server);
}

TEST_P(Datagram, OneWithNoReceiveIsDropped) {
  const Route route = introduce(client, server);
  client.send_datagram(a.buffer(8), route.to_passive.remote_ah, 1);
  client.completed(1);
  server.expect_silence();
  expect_datagram(b, server, route.to_active, a, client);
}

TEST_P(Datagram, HandshakeStateAndAddressAreFreedSeparately) {
  Route route = introduce(client, server);
  OK(dat_ib_ud_cm_free(client.handle, route.to_passive.context));
  OK(dat_ib_ud_cm_free(server.handle, route.to_active.context));
  expect_datagram(a, client, route.to_passive, b, server);
  const DAT_IB_ADDR_HANDLE stale = route.to_passive.remote_ah;
  OK(dat_ib_ud_ah_free(client.handle, &route.to_passive.remote_ah));
  HOLDS(client.try_send_datagram({}, stale, 1) != DAT_SUCCESS);
  HOLDS(client.try_send_datagram({}, {}, 1) != DAT_SUCCESS);
  expect_datagram(b, server, route.to_active, a, client);
}

TEST_P(Datagram, DoesNotMixWithConnections) {
  const Route route = introduce(client, server);
  const Buffer buffer = a.buffer(8);
  HOLDS(client.try_write(buffer, buffer.remote(), 0) != DAT_SUCCESS);
  HOLDS(client.try_send(buffer, 0) != DAT_SUCCESS);
  HOLDS(b.endpoint().try_accept(request_from(client, {})) != DAT_SUCCESS);
  const Endpoint datagram = server;
  create();
  client.connect(listener);
  DAT_CR_HANDLE request = expect_request(listener.evd);
  HOLDS(datagram.try_accept(request) != DAT_SUCCESS);
  server.accept(request);
  client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  HOLDS(client.try_send_datagram(buffer, route.to_passive.remote_ah, 1) != DAT_SUCCESS);
}

ON_EVERY_ADAPTER(Datagram);

}  // namespace
}  // namespace redat::test
