// Frames that no redat peer sends, and a peer that sends more than is received.
#include "tests/support/usage.h"
#include "tests/wire/fixture.h"

namespace redat::test {
namespace {

using wire::Type;

class Frames : public OnEachMedium {
 protected:
  static constexpr size_t kSize = 64;

  // Only the middle third is registered, so that an access beside it shows.
  Buffer guarded(DAT_MEM_PRIV_FLAGS privileges = kAllPrivileges, DAT_PZ_HANDLE zone = nullptr) {
    Buffer middle = memory.part(1, kSize);
    OK(side.try_register(middle, privileges, zone));
    return middle;
  }

  static wire::Target target_in(const Buffer& buffer, int64_t offset = 0) {
    return {buffer.remote().virtual_address + offset, buffer.rmr_context, 0};
  }

  // The frame ends its connection, and changes no memory.
  void expect_refused(const wire::Head& head, uint16_t status, const std::string& reason, Where where = {}) {
    SCOPED_TRACE(reason);
    Hand hand = shake_hands();
    endpoint.recv(guarded(), 1);
    hand.put(head, bytes_in(pattern).first(std::min<size_t>(head.frame.size, pattern.size)));
    expect_broken(reason, where);
    expect_flushed(endpoint.recv_evd, 1, 1, where);
    expect_equal(hand.await_bye(), status, "the bye's status", where);
    expect_true(memory.is_clear(), "the memory is untouched", where);
  }

  const Buffer memory{side.allocate(3 * kSize), 3 * kSize};
  const Buffer pattern = side.buffer(2 * kSize).fill(7);
};

TEST_P(Frames, SoundOnesWorkInBothDirections) {
  Hand hand = shake_hands();
  const Buffer region = guarded();
  hand.put(head_of(Type::write, kSize, target_in(region)), bytes_in(pattern.first(kSize)));
  hand.put(head_of(Type::read, kSize, target_in(region)));
  const Hand::Received response = hand.get(Type::response);
  SAME(response.frame.placed, 2);
  HOLDS(std::ranges::equal(response.payload, bytes_in(pattern.first(kSize))));

  endpoint.send(pattern, 1);
  HOLDS(std::ranges::equal(hand.get(Type::send).payload, bytes_in(pattern)));
  expect_quiet(endpoint.request_evd);
  hand.put({{.type = Type::ack, .placed = 1}});
  endpoint.completed(1);
  hand.put({{.type = Type::bye, .placed = 1}});
  endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_P(Frames, AMalformedOneEndsItsConnection) {
  const std::pair<wire::Frame, const char*> cases[] = {
      {{.type = Type{0}}, "a frame of an unknown type"},
      {{.type = Type{200}}, "a frame of an unknown type"},
      {{.type = Type::send, .size = UINT32_MAX, .length = 8}, "the peer broke the protocol"},
      {{.type = Type::ack, .size = 8}, "a frame of a wrong length"},
      {{.type = Type::send, .length = wire::kMostMessage + 1}, "a message longer than the limit"},
      {{.type = Type::send, .size = kSize + 1, .length = kSize}, "more payload than the message's length"},
      {{.type = Type::nothing, .size = 8, .length = 8}, "more payload than the message's length"},
      {{.type = Type::read, .size = 8, .length = 8}, "more payload than the message's length"},
      {{.type = Type::more, .size = 8, .length = 8}, "the parts of a message out of order"},
      {{.type = Type::response, .size = 8, .length = 8}, "a response to nothing"},
      {{.type = Type::ack, .placed = 1}, "an acknowledgement of a request that was never sent"},
  };
  for (const auto& [frame, reason] : cases) expect_refused({frame}, wire::kBroken, reason);
}

TEST_P(Frames, AnAccessOutsideItsGrantEndsItsConnection) {
  const Buffer region = guarded();
  wire::Target unknown = target_in(region);
  unknown.key = 0;
  wire::Target wrapping = target_in(region);
  wrapping.address = UINT64_MAX - 3;
  const std::pair<wire::Target, const char*> cases[] = {
      {unknown, "the key is unknown"},
      {target_in(region, -8), "the range lies outside"},
      {target_in(region, kSize - 7), "the range lies outside"},
      {wrapping, "the range lies outside"},
      {target_in(guarded(kAllPrivileges, side.zone())), "another protection zone"},
  };
  for (const Type type :
       {Type::write, Type::write_immediate, Type::read, Type::fetch_add, Type::compare_swap}) {
    const bool atomic = type == Type::fetch_add || type == Type::compare_swap;
    const auto access = [&](const wire::Target& target) {
      wire::Head head = head_of(type, atomic ? 0 : 8, target);
      head.operands = {type == Type::fetch_add ? 1U : 0U, 1};
      return head;
    };
    for (const auto& [target, reason] : cases)
      expect_refused(access(target), DAT_DTO_ERR_REMOTE_ACCESS, reason);
    const auto other_right =
        type == Type::read ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG : DAT_MEM_PRIV_REMOTE_READ_FLAG;
    expect_refused(access(target_in(guarded(join(kLocalPrivileges, other_right)))), DAT_DTO_ERR_REMOTE_ACCESS,
                   "does not allow this kind of access");
  }
}

TEST_P(Frames, LaterPartsCannotStretchAWrite) {
  Hand hand = shake_hands();
  wire::Head first = head_of(Type::write, kSize, target_in(guarded()));
  first.frame.size = 8;
  hand.put(first, bytes_in(pattern.first(8)));
  hand.put(head_of(Type::more, kSize), bytes_in(pattern.first(kSize)));
  expect_broken("more payload than the message's length");
  HOLDS(memory.from(kSize + 8).is_clear());
}

TEST_P(Frames, AWriteStopsWhenItsRegionIsFreedHalfway) {
  Hand hand = shake_hands();
  const Buffer region = guarded();
  wire::Head first = head_of(Type::write, kSize, target_in(region));
  first.frame.size = 8;
  hand.put(first, bytes_in(pattern.first(8)));
  // The completion shows that the frame before its acknowledgement has been taken.
  endpoint.send({}, 1);
  hand.put({{.type = Type::ack, .placed = 1}});
  endpoint.completed(1);
  OK(dat_lmr_free(region.lmr));
  hand.put(head_of(Type::more, kSize - 8), bytes_in(pattern.first(kSize - 8)));
  expect_broken("the key is unknown or was revoked");
  HOLDS(memory.from(kSize + 8).is_clear());
}

TEST_P(Frames, AnEndpointFreedInsideAMessageTakesOneSharedReceiveWithIt) {
  DAT_SRQ_HANDLE srq = side.srq(2);
  const auto counts = [&] {
    DAT_SRQ_PARAM param{};
    OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
    return std::pair{param.available_dto_count, param.outstanding_dto_count};
  };
  const Buffer spare = side.buffer(kSize);
  OK(dat_srq_post_recv(srq, 1, Segments(guarded()).data(), cookie(1)));
  OK(dat_srq_post_recv(srq, 1, Segments(spare).data(), cookie(2)));
  Hand hand = shake_hands({.srq = srq});
  hand.put({{.type = Type::send, .size = 8, .length = kSize}}, bytes_in(pattern.first(8)));
  eventually("the endpoint holds a buffer", [&] { return counts() == std::pair{1, 2}; });
  OK(dat_ep_free(endpoint.handle));
  HOLDS(counts() == std::pair(1, 1));
  endpoint.expect_silence();

  Hand next = shake_hands({.srq = srq});
  next.put(head_of(Type::send, kSize), bytes_in(pattern.first(kSize)));
  endpoint.received(2);
  HOLDS(spare.holds(7) && memory.from(kSize + 8).is_clear());
  HOLDS(counts() == std::pair(0, 0));
}

TEST_P(Frames, AResponseCannotExceedItsRead) {
  Hand hand = shake_hands();
  const Buffer region = guarded();
  endpoint.read(region, region.remote(), 1);
  hand.get(Type::read);
  hand.put({{.type = Type::response, .size = kSize + 1, .placed = 1}}, bytes_in(pattern.first(kSize + 1)));
  expect_broken("a response longer than the read");
  expect_flushed(endpoint.request_evd, 1);
  HOLDS(memory.is_clear());
}

TEST_P(Frames, ReadsThatAreNeverCollectedAreLimited) {
  Hand hand = shake_hands();
  const Buffer region = side.buffer(64 * kMiB);
  for (uint32_t count = 0; count <= wire::kMostReads; ++count)
    hand.put(head_of(Type::read, region.size, target_in(region)));
  expect_broken("too many reads at once");
}

TEST_P(Frames, ADeathInsideAMessageCompletesNothing) {
  Hand hand = shake_hands();
  endpoint.recv(guarded(), 1);
  hand.put({{.type = Type::send, .size = 8, .length = kSize}}, bytes_in(pattern.first(8)));
  hand.hang_up();
  expect_broken("died, or exited without disconnecting");
  expect_flushed(endpoint.recv_evd, 1);
}

TEST_P(Frames, MessagesWithNoReceiveAreHeldUpToALimitAndHoldNothingUp) {
  const Buffer message = side.buffer(15 * kKiB).fill(1);
  const wire::Head head = head_of(Type::send, message.size);
  Hand hand = shake_hands();
  for (int sent = 0; sent < 4; ++sent) hand.put(head, bytes_in(message));
  hand.put({{.type = Type::ack, .flags = wire::kAckNow}});
  const wire::Frame notice = hand.get(Type::ack).frame;
  HOLDS(notice.placed == 0 && notice.receives == 0);

  endpoint.send(pattern, 1);
  hand.get(Type::send);
  hand.put({{.type = Type::ack, .placed = 1}});
  endpoint.completed(1);

  const Buffer sink = side.buffer(message.size);
  endpoint.recv(sink, 2);
  SAME(endpoint.received(2).transfered_length, message.size);
  HOLDS(sink.holds(1));
  for (int sent = 0; sent < 2; ++sent) hand.put(head, bytes_in(message));
  expect_broken("too much ahead of the receives");
}

TEST_P(Frames, APeerThatReadsNothingCostsNoMemoryAndDelaysNoDisconnect) {
  constexpr uint64_t kCount = 100;
  const Buffer message = side.buffer(kMiB).fill(1);
  const Hand hand = shake_hands();
  const size_t before = resident_bytes();
  for (uint64_t id = 0; id < kCount; ++id) endpoint.send(message, id);
  expect_quiet(endpoint.request_evd);
  HOLDS(resident_bytes() < before + kCount * message.size / 4);
  endpoint.disconnect();
  endpoint.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  expect_flushed(endpoint.request_evd, 0, kCount);
}

ON_EACH_MEDIUM(Frames);

}  // namespace
}  // namespace redat::test
