// Shared receive queues and watermarks.
#include "tests/support/fixture.h"

#include <set>

namespace redat::test {
namespace {

class Srq : public TwoSides {
 protected:
  static constexpr size_t kSlot = 20 * kKiB;

  void SetUp() override {
    if (!b.provider.srq_supported) {
      GIVES(DAT_MODEL_NOT_SUPPORTED, try_create({4, 1, 0}));
      excuse_functions(GetParam(), "srq");
      excuse_functions(GetParam(), "watermark");
    }
    SKIP_WITHOUT(b.provider.srq_supported);
    srq = b.srq(8);
    connect({}, {.srq = srq});
  }

  DAT_RETURN try_create(DAT_SRQ_ATTR attributes) { return dat_srq_create(b.ia, b.pz, &attributes, &srq); }

  DAT_RETURN try_post(const Segments& into, uint64_t id) const {
    return dat_srq_post_recv(srq, into.count(), into.data(), cookie(id));
  }

  // Slots `first` onward, each under its number as the cookie.
  void post(int first, int count = 1, Where where = {}) const {
    for (int id = first; id < first + count; ++id) {
      require_success(try_post(slots.part(id, kSlot), id), "dat_srq_post_recv", where);
    }
  }

  void consume(int id, Where where = {}) const {
    client.send({}, id);
    client.completed(id, where);
    server.received(id, where);
  }

  DAT_SRQ_PARAM query() const {
    DAT_SRQ_PARAM param{};
    OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
    return param;
  }

  void expect_watermark(DAT_HANDLE object, int reason, Where where = {}) const {
    const auto event = expect_event(b.async_evd, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, where)
                           .event_data.asynch_error_event_data;
    expect_equal(event.dat_handle, object, "dat_handle", where);
    expect_equal(event.reason, reason, "the reason", where);
  }

  DAT_SRQ_HANDLE srq = nullptr;
  Buffer slots = b.buffer(64 * kSlot);
};

TEST_P(Srq, QueryCountsBuffers) {
  post(0, 5);
  DAT_SRQ_PARAM param = query();
  SAME(param.ia_handle, b.ia);
  SAME(param.srq_state, DAT_SRQ_STATE_OPERATIONAL);
  SAME(param.pz_handle, b.pz);
  HOLDS(param.max_recv_dtos >= 8 && param.max_recv_iov >= 4);
  SAME(param.low_watermark, DAT_SRQ_LW_DEFAULT);
  SAME(param.available_dto_count, 5);
  SAME(param.outstanding_dto_count, 5);
  SAME(server.query().srq_handle, srq);

  client.send({}, 0);
  client.completed(0);
  eventually("the buffer is taken", [&] { return query().available_dto_count == 4; });
  SAME(query().outstanding_dto_count, 5);
  server.received(0);
  SAME(query().outstanding_dto_count, 4);

  DAT_COUNT held = -1;
  DAT_COUNT span = -1;
  OK(dat_ep_recv_query(server.handle, &held, &span));
  SAME(held, 0);
}

TEST_P(Srq, BadCallsChangeNothing) {
  DAT_SRQ_HANDLE original = srq;
  GIVES(DAT_INVALID_PARAMETER, try_create({0, 1, 0}));
  GIVES(DAT_INVALID_PARAMETER, try_create({b.limits.max_recv_per_srq + 1, 1, 0}));
  GIVES(DAT_INVALID_PARAMETER, try_create({4, -1, 0}));
  GIVES(DAT_INVALID_PARAMETER, dat_srq_create(b.ia, b.pz, nullptr, &srq));
  SAME(srq, original);
  GIVES(DAT_INVALID_PARAMETER, dat_srq_query(srq, DAT_SRQ_FIELD_ALL, nullptr));
  GIVES(DAT_INVALID_STATE, server.try_recv({}, 0));
  GIVES(DAT_INVALID_STATE, dat_srq_free(srq));
  GIVES(DAT_PROTECTION_VIOLATION, try_post(b.buffer(8, kAllPrivileges, b.zone()), 0));
  GIVES(DAT_PRIVILEGES_VIOLATION, try_post(b.buffer(8, DAT_MEM_PRIV_LOCAL_READ_FLAG), 0));
  GIVES(DAT_INVALID_PARAMETER, try_post(Buffer{slots.data, slots.size + 1, slots.lmr, slots.lmr_context}, 0));
  GIVES(DAT_INVALID_PARAMETER, dat_srq_set_lw(srq, query().max_recv_dtos + 1));
  GIVES(DAT_INVALID_PARAMETER, dat_srq_resize(srq, b.limits.max_recv_per_srq + 1));
  post(0, query().max_recv_dtos);
  GIVES(DAT_INSUFFICIENT_RESOURCES, try_post({}, 99));
  consume(0);
}

TEST_P(Srq, IsFreedWithItsBuffersOnceItsEndpointsAre) {
  post(0, 4);
  OK(dat_lmr_free(slots.lmr));
  OK(dat_ep_free(server.handle));
  GIVES(DAT_INVALID_STATE, dat_pz_free(b.pz));
  OK(dat_srq_free(srq));
  OK(dat_pz_free(b.pz));
  expect_empty(server.recv_evd);
}

// The pauses sweep across the arrival of the messages.
TEST_P(Srq, FreeingAnEndpointAmidMessagesLeavesTheOtherBuffersUsable) {
  constexpr int kCount = 8;
  // One packet on a device: soft-RoCE never reports a shared receive that a message has only partly filled.
  const Buffer source = a.buffer(target.is_verbs() ? 200 : kSlot).fill(1);
  for (int round = 0; round < 8; ++round) {
    SCOPED_TRACE("round " + std::to_string(round));
    std::set<uint64_t> returned;
    const auto note = [&](const DAT_EVENT& event) {
      const uint64_t id = completion_of(event).user_cookie.as_64;
      REQUIRE(completion_of(event).status == DAT_DTO_SUCCESS &&
              slots.part(id, kSlot).first(source.size).holds(1));
      require(returned.insert(id).second, "no buffer is used twice");
    };
    slots.first(kCount * kSlot).clear();
    post(0, kCount);
    for (int id = 0; id < kCount; ++id) client.send(source, id);
    std::this_thread::sleep_for(round * round * 10us);
    OK(dat_ep_free(server.handle));
    client.expect_final();
    for (DAT_EVENT event; dat_evd_dequeue(server.recv_evd, &event) == DAT_SUCCESS;) note(event);
    const DAT_COUNT left = query().available_dto_count;
    SAME(query().outstanding_dto_count, left);

    connect({}, {.srq = srq});
    for (int id = 0; id < left; ++id) {
      client.send(source, id);
      note(next_event(server.recv_evd));
    }
    SAME(query().outstanding_dto_count, 0);
  }
}

TEST_P(Srq, ServesManyEndpointsEachInOrder) {
  constexpr int kEndpoints = 4;
  constexpr int kMessages = 12;
  const Buffer sources = a.buffer(kEndpoints * kMessages * kSlot);
  const auto length = [](int message) { return message % 2 == 0 ? size_t{24} : kSlot; };
  std::vector<Endpoint> servers;
  for (int peer = 0; peer < kEndpoints; ++peer) {
    connect({}, {.srq = srq});
    servers.push_back(server);
    for (int message = 0; message < kMessages; ++message) {
      const int serial = peer * kMessages + message;
      client.send(sources.part(serial, kSlot).first(length(message)).fill(serial), message);
    }
  }
  // The messages all wait, and far outnumber the buffers, which go round.
  post(0, 3);
  std::vector<int> next(kEndpoints);
  int left = kEndpoints * kMessages;
  eventually("every message arrives", [&] {
    for (int peer = 0; peer < kEndpoints; ++peer) {
      for (DAT_EVENT event; dat_evd_dequeue(servers[peer].recv_evd, &event) == DAT_SUCCESS; --left) {
        const Completion& done = completion_of(event);
        REQUIRE(done.status == DAT_DTO_SUCCESS && done.ep_handle == servers[peer].handle);
        SAME(done.transfered_length, length(next[peer]));
        HOLDS(slots.part(done.user_cookie.as_64, kSlot)
                  .first(done.transfered_length)
                  .holds(peer * kMessages + next[peer]++));
        post(done.user_cookie.as_64);
      }
    }
    return left == 0;
  });
}

TEST_P(Srq, AnEndedConnectionLeavesTheBuffersAndRaisesAnAsyncEvent) {
  post(0, 3);
  for (const bool by_peer : {true, false}) {
    (by_peer ? client : server).disconnect();
    server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    SAME(expect_event(b.async_evd, DAT_ASYNC_ERROR_EP_BROKEN).event_data.asynch_error_event_data.dat_handle,
         server.handle);
    server.expect_silence();
    expect_empty(b.async_evd);
    SAME(query().available_dto_count, 3);
    connect({}, {.srq = srq});
  }
  consume(0);
}

TEST_P(Srq, ResizeKeepsTheBuffersInOrder) {
  post(0, 6);
  GIVES(DAT_INVALID_STATE, dat_srq_resize(srq, 5));
  OK(dat_srq_resize(srq, 40));
  HOLDS(query().max_recv_dtos >= 40);
  post(6, 34);
  for (int id = 0; id < 38; ++id) consume(id);
  OK(dat_srq_resize(srq, 4));
  consume(38);
  consume(39);
}

TEST_P(Srq, TheLowWatermarkFiresOncePerSetting) {
  post(0, 6);
  OK(dat_srq_set_lw(srq, 4));
  SAME(query().low_watermark, 4);
  consume(0);
  consume(1);
  expect_quiet(b.async_evd);
  consume(2);
  expect_watermark(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
  consume(3);
  expect_quiet(b.async_evd);
  OK(dat_srq_set_lw(srq, 3));
  expect_watermark(srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

TEST_P(Srq, CannotShrinkBelowTheLowWatermark) {
  OK(dat_srq_set_lw(srq, 6));
  GIVES(DAT_INVALID_STATE, dat_srq_resize(srq, 5));
}

// An endpoint holds a buffer while a message fills it, so any message exceeds a watermark of 0.
TEST_P(Srq, TheSoftHighWatermarkFiresOncePerSetting) {
  post(0, 4);
  OK(dat_ep_set_watermark(server.handle, 2, DAT_WATERMARK_INFINITE));
  consume(0);
  expect_quiet(b.async_evd);
  OK(dat_ep_set_watermark(server.handle, 0, DAT_WATERMARK_INFINITE));
  consume(1);
  expect_watermark(server.handle, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
  consume(2);
  expect_quiet(b.async_evd);
  SAME(server.state(), DAT_EP_STATE_CONNECTED);
}

TEST_P(Srq, TheHardHighWatermarkBreaksTheConnection) {
  post(0, 2);
  OK(dat_ep_set_watermark(server.handle, DAT_WATERMARK_INFINITE, 0));
  client.send({}, 0);
  server.expect(DAT_CONNECTION_EVENT_BROKEN);
  client.expect_final();
}

ON_EVERY_ADAPTER(Srq);

}  // namespace
}  // namespace redat::test
