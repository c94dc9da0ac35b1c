// Send, receive, RDMA write and RDMA read: sizes, segments, flags, order, limits and flush.
#include "tests/support/fixture.h"

#include <random>

namespace redat::test {
namespace {

enum class Move { send, write, read };
constexpr Move kMoves[] = {Move::send, Move::write, Move::read};

class Transfer : public TwoSides {
 protected:
  void SetUp() override { connect(); }

  // One operation by the client, seen through to its completions. `local` is the client's memory.
  void move(Move how, const Segments& local, const Buffer& remote, size_t length, Where where = {}) {
    const uint64_t id = next_id_++;
    if (how == Move::send) {
      server.recv(remote, ~id, Endpoint::kPlain, where);
      client.send(local, id, Endpoint::kPlain, where);
      const Completion received = server.received(~id, where);
      expect_equal(received.transfered_length, length, "the received length", where);
      expect_equal(received.operation, DAT_DTO_RECEIVE, "the operation", where);
    } else if (how == Move::write) {
      client.write(local, remote.remote(), id, Endpoint::kPlain, where);
    } else {
      client.read(local, remote.remote(), id, Endpoint::kPlain, where);
    }
    const Completion done = client.completed(id, where);
    constexpr DAT_DTOS kOperations[] = {DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ};
    expect_equal(done.operation, kOperations[static_cast<int>(how)], "the operation", where);
    expect_equal(done.transfered_length, length, "the length", where);
  }

  // Each size, at changing alignments, must arrive whole and leave the bytes around it alone.
  void move_sizes(Move how) {
    constexpr size_t kGuard = 32;
    std::vector<size_t> sizes{0, 3, 24, 40, 48, 56, 100, 200, 1500, 9000, 4 * kMiB + 5};
    for (size_t power = 2; power <= 256 * kKiB; power *= 2)
      sizes.insert(sizes.end(), {power - 1, power, power + 1});
    const Buffer near = a.buffer(5 * kMiB);
    const Buffer far = b.buffer(5 * kMiB);
    const Buffer& sources = how == Move::read ? far : near;
    const Buffer& sinks = how == Move::read ? near : far;
    for (const size_t size : sizes) {
      SCOPED_TRACE("size " + std::to_string(size));
      const Buffer source = sources.slice(size % 5, size).fill(size);
      const Buffer guarded = sinks.slice(size % 7, size + 2 * kGuard);
      const Buffer sink = guarded.slice(kGuard, size);
      if (how == Move::read) {
        move(how, sink, source, size);
      } else {
        // A receive is usually longer than its message.
        move(how, source, how == Move::send ? guarded.from(kGuard) : sink, size);
      }
      HOLDS(sink.holds(size));
      HOLDS(guarded.first(kGuard).is_clear() && guarded.from(kGuard + size).is_clear());
      guarded.clear();
    }
  }

  // Separate regions that hold, or will hold, one pattern between them.
  static std::vector<Buffer> scatter(Side& side, std::initializer_list<size_t> lengths) {
    std::vector<Buffer> parts;
    for (const size_t length : lengths) parts.push_back(side.buffer(length + 1).first(length));
    return parts;
  }

  static Segments segments_of(const std::vector<Buffer>& parts) {
    Segments segments;
    for (const Buffer& part : parts) segments.triplets.push_back(part.local());
    return segments;
  }

 private:
  uint64_t next_id_ = 0x1122334455667788;
};

TEST_P(Transfer, SendsOfEverySize) { move_sizes(Move::send); }
TEST_P(Transfer, WritesOfEverySize) { move_sizes(Move::write); }
TEST_P(Transfer, ReadsOfEverySize) { move_sizes(Move::read); }

TEST_P(Transfer, NoSegmentsIsAMessage) {
  const Buffer untouched = b.buffer(8);
  for (const Move how : kMoves) move(how, {}, untouched, 0);
  HOLDS(untouched.is_clear());
}

TEST_P(Transfer, SegmentsAreGatheredAndScatteredInOrder) {
  for (const size_t scale : {1, 100, 20011}) {
    for (const Move how : kMoves) {
      if (how == Move::read && a.limits.max_iov_segments_per_rdma_read < 4) continue;
      SCOPED_TRACE("scale " + std::to_string(scale) + ", move " + std::to_string(static_cast<int>(how)));
      const std::vector<Buffer> parts = scatter(a, {3 * scale, 0, 11 * scale, 3});
      const Buffer whole = b.buffer(14 * scale + 3);
      size_t position = 0;
      if (how == Move::read) {
        move(how, segments_of(parts), whole.fill(1), whole.size);
        for (const Buffer& part : parts) HOLDS(part.holds(1, std::exchange(position, position + part.size)));
      } else {
        for (const Buffer& part : parts) part.fill(1, std::exchange(position, position + part.size));
        move(how, segments_of(parts), whole, whole.size);
        HOLDS(whole.holds(1));
      }
    }
  }
}

TEST_P(Transfer, AReceiveFillsItsSegmentsAsFarAsNeeded) {
  for (const size_t scale : {1, 100, 20011}) {
    const std::vector<Buffer> parts = scatter(b, {5 * scale, 0, 9 * scale, 64});
    const Buffer source = a.buffer(10 * scale).fill(2);
    server.recv(segments_of(parts), 1);
    client.send({source.first(2 * scale), source.from(2 * scale)}, 2);
    SAME(server.received(1).transfered_length, source.size);
    HOLDS(parts[0].holds(2) && parts[2].first(5 * scale).holds(2, 5 * scale));
    HOLDS(parts[2].from(5 * scale).is_clear() && parts[3].is_clear());
  }
}

TEST_P(Transfer, TheMostSegmentsThatTheAdapterAllows) {
  const DAT_COUNT most = std::min({a.limits.max_iov_segments_per_dto, a.limits.max_iov_segments_per_rdma_read,
                                   a.limits.max_iov_segments_per_rdma_write});
  connect({.segments = most});
  for (const size_t length : {2, 5000}) {
    const Buffer near = a.buffer(most * length).fill(3);
    Segments segments;
    for (DAT_COUNT i = 0; i < most; ++i) segments.triplets.push_back(near.part(i, length).local());
    for (const Move how : kMoves) {
      const Buffer far = b.buffer(near.size);
      if (how == Move::read) far.fill(4);
      move(how, segments, far, near.size);
      HOLDS(how == Move::read ? near.holds(4) : far.holds(3));
    }
  }
}

TEST_P(Transfer, TheLocalSegmentsDecideAnRdmaLength) {
  const Buffer near = a.buffer(64).fill(1);
  const Buffer far = b.buffer(128);
  move(Move::write, near, far.first(1), 64);
  HOLDS(far.first(64).holds(1));
  near.clear();
  move(Move::read, near.first(32), far, 32);
  HOLDS(near.first(32).holds(1) && near.from(32).is_clear());
}

TEST_P(Transfer, TheEndpointsSizeAttributesAreNotEnforced) {
  create();
  DAT_EP_PARAM param{};
  OK(dat_ep_modify(client.handle, DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE | DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE,
                   &param));
  establish(client, listener, server);
  for (const Move how : kMoves) move(how, a.buffer(kKiB), b.buffer(kKiB), kKiB);
}

TEST_P(Transfer, ASendWaitsForAReceiveAndHoldsBackWhatFollows) {
  for (const size_t size : {size_t{8}, 300 * kKiB}) {
    const Buffer source = a.buffer(size).fill(1);
    const Buffer message = b.buffer(size);
    const Buffer written = b.buffer(8);
    client.send(source, 1);
    client.write(source.first(8), written.remote(), 2);
    client.expect_silence();
    HOLDS(written.is_clear());
    expect_delivery(b, server, a, client);  // The other direction is not held up.
    server.recv(message, 3);
    server.received(3);
    client.completed(1);
    client.completed(2);
    HOLDS(message.holds(1) && written.holds(1));
  }
}

// Behind a large send that waits for its receive, nothing can leave during its post.
TEST_P(Transfer, ASmallRequestCarriesTheBytesOfItsPost) {
  const Buffer large = a.buffer(kMiB), small = a.buffer(64), landing = b.buffer(kMiB + 3 * 64);
  const Buffer words = landing.from(kMiB);
  client.send(small.fill(1), 0);
  client.send(large, 1);
  client.send(small.fill(2), 2);
  client.write(small.fill(3), words.part(2, 64).remote(), 3);
  small.clear();
  server.recv(words.part(0, 64), 0);
  server.recv(landing.first(kMiB), 1);
  server.recv(words.part(1, 64), 2);
  for (const uint64_t id : {0, 1, 2, 3}) client.completed(id);
  for (const size_t index : {0, 1, 2}) HOLDS(words.part(index, 64).holds(index + 1));
}

TEST_P(Transfer, BothSidesMaySendMuchBeforeEitherReceives) {
  constexpr int kCount = 40;
  constexpr size_t kSize = 50000;
  const Buffer memory[] = {a.buffer(2 * kCount * kSize), b.buffer(2 * kCount * kSize)};
  const Endpoint ends[] = {client, server};
  for (int side = 0; side < 2; ++side) {
    for (int id = 0; id < kCount; ++id) ends[side].send(memory[side].part(id, kSize).fill(id + side), id);
  }
  // One direction drains completely while the other is still blocked.
  for (int side = 0; side < 2; ++side) {
    for (int id = 0; id < kCount; ++id) ends[side].recv(memory[side].part(kCount + id, kSize), id);
    for (int id = 0; id < kCount; ++id) {
      ends[side].received(id);
      ends[1 - side].completed(id);
      HOLDS(memory[side].part(kCount + id, kSize).holds(id + 1 - side));
    }
  }
}

TEST_P(Transfer, ASendArrivesAfterEarlierWrites) {
  for (const size_t size : {size_t{8}, 5 * kKiB, kMiB}) {
    const Buffer sink = b.buffer(size);
    server.recv({}, 1);
    client.write(a.buffer(size).fill(1), sink.remote(), 2, DAT_COMPLETION_SUPPRESS_FLAG);
    client.send({}, 3);
    server.received(1);
    HOLDS(sink.holds(1));
    client.completed(3);
  }
}

TEST_P(Transfer, OverlappingWritesLandInOrderAndAReadSeesThem) {
  const Buffer large = a.buffer(256 * kKiB).fill(1);
  const Buffer small = a.buffer(16).fill(2);
  const Buffer sink = b.buffer(large.size);
  for (const bool small_last : {true, false}) {
    const Buffer copy = a.buffer(16);
    client.write(small_last ? large : small, sink.remote(), 1);
    client.write(small_last ? small : large, sink.remote(), 2);
    client.read(copy, sink.remote(), 3);
    for (int id = 1; id <= 3; ++id) client.completed(id);
    HOLDS(copy.holds(small_last ? 2 : 1) && sink.first(16).holds(small_last ? 2 : 1));
  }
}

TEST_P(Transfer, AFenceWaitsForEarlierReads) {
  for (const size_t size : {size_t{16}, kMiB}) {
    const Buffer original = b.buffer(size).fill(1);
    const Buffer relay = a.buffer(size);
    const Buffer copy = b.buffer(size);
    client.read(relay, original.remote(), 1);
    client.write(relay, copy.remote(), 2, DAT_COMPLETION_BARRIER_FENCE_FLAG);
    client.write(a.buffer(size).fill(2), original.remote(), 3, DAT_COMPLETION_BARRIER_FENCE_FLAG);
    for (int id = 1; id <= 3; ++id) client.completed(id);
    HOLDS(relay.holds(1) && copy.holds(1) && original.holds(2));
  }
}

TEST_P(Transfer, AFenceDoesNotWaitForLaterReads) {
  const Buffer theirs = b.buffer(16);
  const Buffer sink = a.buffer(16);
  client.send({}, 1);
  client.write(a.buffer(16).fill(1), theirs.remote(), 2, DAT_COMPLETION_BARRIER_FENCE_FLAG);
  client.read(sink, theirs.remote(), 3);
  client.expect_silence();  // All three are sent again once there is a receive.
  server.recv({}, 0);
  for (int id = 1; id <= 3; ++id) client.completed(id);
  HOLDS(sink.holds(1));
}

TEST_P(Transfer, ARandomMixInBothDirectionsCompletesInOrder) {
  constexpr int kCount = 100;
  constexpr size_t kSlot = 40 * kKiB;
  const Endpoint ends[] = {client, server};
  Side* sides[] = {&a, &b};
  in_parallel(2, [&](int side) {
    const Buffer near = sides[side]->buffer(kCount * kSlot);
    const Buffer far = sides[1 - side]->buffer(kCount * kSlot);
    std::mt19937 random(side);
    std::vector<Buffer> sinks;
    for (int id = 0; id < kCount; ++id) {
      const size_t size = random() % (random() % 2 == 0 ? 100 : kSlot);
      const Buffer own = near.part(id, kSlot).first(size);
      const Buffer other = far.part(id, kSlot).first(size);
      const Move how = kMoves[random() % 3];
      sinks.push_back(how == Move::read ? own : other);
      if (how == Move::send) {
        ends[side].send(own.fill(id), id);
        ends[1 - side].recv(other, id);
      } else if (how == Move::write) {
        ends[side].write(own.fill(id), other.remote(), id);
      } else {
        ends[side].read(own, other.fill(id).remote(), id);
      }
    }
    // No receive is reaped: success at the sender already means that the data is placed.
    for (int id = 0; id < kCount; ++id) {
      ends[side].completed(id);
      REQUIRE(sinks[id].holds(id));
    }
  });
}

TEST_P(Transfer, MoreReadsThanTheReadDepthAreQueued) {
  constexpr int kCount = 64;
  const Buffer source = b.buffer(kCount * 3000).fill(1);
  const Buffer sink = a.buffer(source.size);
  for (int id = 0; id < kCount; ++id) client.read(sink.part(id, 3000), source.part(id, 3000).remote(), id);
  for (int id = 0; id < kCount; ++id) client.completed(id);
  HOLDS(sink.holds(1));
}

TEST_P(Transfer, SuppressedRequestsFreeTheirSlotsInSilence) {
  connect({.depth = 4});
  const Buffer source = a.buffer(8);
  const Buffer sink = b.buffer(8);
  for (int id = 0; id < 100; ++id) {
    server.recv(sink, id);
    eventually("a slot is free",
               [&] { return client.try_send(source, id, DAT_COMPLETION_SUPPRESS_FLAG) == DAT_SUCCESS; });
    server.received(id);
  }
  client.expect_silence();
}

TEST_P(Transfer, AFullQueueRefusesUntilSomethingCompletes) {
  connect({.depth = 5});
  const DAT_EP_ATTR granted = client.query().ep_attr;
  for (int id = 0; id < granted.max_recv_dtos; ++id) client.recv({}, id);
  for (int id = 0; id < granted.max_request_dtos; ++id) client.send({}, id);
  GIVES(DAT_INSUFFICIENT_RESOURCES, client.try_recv({}, 900));
  GIVES(DAT_INSUFFICIENT_RESOURCES, client.try_send({}, 901));

  // Nothing is reaped on the client.
  server.recv({}, 0);
  server.send({}, 0);
  eventually("a request slot is free",
             [&] { return client.try_send({}, granted.max_request_dtos) == DAT_SUCCESS; });
  eventually("a receive slot is free",
             [&] { return client.try_recv({}, granted.max_recv_dtos) == DAT_SUCCESS; });
  client.disconnect();
  SAME(expect_returned(client.request_evd, 0, granted.max_request_dtos + 1), 1);
  SAME(expect_returned(client.recv_evd, 0, granted.max_recv_dtos + 1), 1);
}

TEST_P(Transfer, BadPostsChangeNothing) {
  const Buffer near = a.buffer(64);
  const DAT_RMR_TRIPLET far = b.buffer(64).remote();
  DAT_LMR_TRIPLET one = near.local();
  Segments too_many;
  too_many.triplets.assign(a.limits.max_iov_segments_per_dto + 1, near.first(1).local());
  GIVES(DAT_INVALID_PARAMETER, client.try_send(too_many, 0));
  GIVES(DAT_INVALID_PARAMETER, client.try_recv(too_many, 0));
  GIVES(DAT_INVALID_PARAMETER, client.try_write(too_many, far, 0));
  GIVES(DAT_INVALID_PARAMETER, client.try_read(too_many, far, 0));
  GIVES(DAT_INVALID_PARAMETER, dat_ep_post_send(client.handle, -1, &one, {}, Endpoint::kPlain));
  GIVES(DAT_INVALID_PARAMETER, dat_ep_post_send(client.handle, 1, nullptr, {}, Endpoint::kPlain));
  GIVES(DAT_INVALID_PARAMETER, dat_ep_post_recv(client.handle, 1, nullptr, {}, Endpoint::kPlain));
  GIVES(DAT_INVALID_PARAMETER, dat_ep_post_rdma_write(client.handle, 1, &one, {}, nullptr, Endpoint::kPlain));
  GIVES(DAT_INVALID_PARAMETER, dat_ep_post_rdma_read(client.handle, 1, &one, {}, nullptr, Endpoint::kPlain));
  GIVES(DAT_INVALID_PARAMETER, client.try_recv(near, 0, DAT_COMPLETION_SUPPRESS_FLAG));
  EXPECT_EQ(DAT_GET_SUBTYPE(client.try_send(near, 0, DAT_COMPLETION_UNSIGNALLED_FLAG)), DAT_INVALID_ARG5);
  EXPECT_EQ(DAT_GET_SUBTYPE(client.try_write(near, far, 0, DAT_COMPLETION_UNSIGNALLED_FLAG)),
            DAT_INVALID_ARG6);
  client.expect_silence();
  expect_working();
}

TEST_P(Transfer, AShortReceiveBreaksTheConnection) {
  for (const size_t size : {size_t{9}, 300 * kKiB}) {
    connect();
    const Buffer sink = b.buffer(size);
    server.recv(sink.first(size - 1), 1);
    server.recv(sink, 2);
    client.send(a.buffer(size).fill(1), 3, DAT_COMPLETION_SUPPRESS_FLAG);
    client.send({}, 4);
    expect_done(server.recv_evd, 1, DAT_DTO_ERR_LOCAL_LENGTH);
    expect_flushed(server.recv_evd, 2);
    server.expect(DAT_CONNECTION_EVENT_BROKEN);
    expect_done(client.request_evd, 3, DAT_DTO_ERR_REMOTE_RESPONDER);
    expect_flushed(client.request_evd, 4);
    client.expect(DAT_CONNECTION_EVENT_BROKEN);
    HOLDS(sink.from(size - 1).is_clear());
    client.expect_silence();
    server.expect_silence();
  }
}

TEST_P(Transfer, TheEndFlushesEverythingInOrder) {
  for (const bool by_peer : {false, true}) {
    connect();
    const Buffer near = a.buffer(100 * kKiB);
    const Buffer far = b.buffer(near.size);
    for (int id = 0; id < 30; ++id) client.recv(near, id);
    for (int id = 0; id < 30; id += 3) {
      client.send(near, id, DAT_COMPLETION_SUPPRESS_FLAG);
      client.write(near, far.remote(), id + 1);
      client.read(near, far.remote(), id + 2);
    }
    (by_peer ? server : client).disconnect();
    client.expect(DAT_CONNECTION_EVENT_DISCONNECTED);

    // Later posts succeed, and are flushed in their turn.
    client.recv(near, 30);
    client.send(near, 30);
    client.write(near, far.remote(), 31, DAT_COMPLETION_SUPPRESS_FLAG);
    client.read(near, far.remote(), 32);
    expect_flushed(client.recv_evd, 0, 31);
    expect_flushed(client.request_evd, 0, 33);
    client.expect_silence();
  }
}

TEST_P(Transfer, NothingOfAnOldConnectionReachesTheNext) {
  client.send(a.buffer(8).fill(1), 1);
  client.disconnect();
  expect_flushed(client.request_evd, 1);
  for (const Endpoint& endpoint : {client, server}) {
    endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    OK(dat_ep_reset(endpoint.handle));
  }
  establish(client, listener, server);
  expect_working();
}

ON_EVERY_ADAPTER(Transfer);

}  // namespace
}  // namespace redat::test
