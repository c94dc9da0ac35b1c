// Memory regions and windows, and the promise that a peer touches only what it was granted.
#include "tests/support/fixture.h"

#include <sys/mman.h>

#include <cstring>

namespace redat::test {
namespace {

constexpr auto kRemotePrivileges = join(DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);

class Memory : public TwoSides {
 protected:
  static DAT_LMR_PARAM query(DAT_LMR_HANDLE lmr) {
    DAT_LMR_PARAM param;
    std::memset(&param, 0xee, sizeof param);
    OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param));
    return param;
  }

  static DAT_RETURN try_register(const Side& side, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION region,
                                 Buffer& made, DAT_VA_TYPE addressing = DAT_VA_TYPE_VA) {
    return dat_lmr_create(side.ia, type, region, made.size, side.pz, kAllPrivileges, addressing, &made.lmr,
                          &made.lmr_context, &made.rmr_context, nullptr, nullptr);
  }

  // Writes through `name` and reads back; `memory` is what it should name.
  void expect_access(DAT_RMR_TRIPLET name, const Buffer& memory, Where where = {}) {
    const uint64_t seed = ++seed_;
    const Buffer copy = a.buffer(memory.size);
    client.write(a.buffer(memory.size).fill(seed), name, 1, Endpoint::kPlain, where);
    client.read(copy, name, 2, Endpoint::kPlain, where);
    client.completed(1, where);
    client.completed(2, where);
    expect_true(memory.holds(seed) && copy.holds(seed), "the data arrived", where);
  }

  void expect_write_denied(DAT_RMR_TRIPLET name, Where where = {}) {
    const Buffer source = a.buffer(name.segment_length).fill(99);
    const Buffer innocent = b.buffer(8);
    client.write(source, name, 1, DAT_COMPLETION_SUPPRESS_FLAG, where);
    client.write(source.first(1), innocent.remote(), 2, Endpoint::kPlain, where);
    expect_broken_by(1, DAT_DTO_ERR_REMOTE_ACCESS, where);
    expect_flushed(client.request_evd, 2, 1, where);
    expect_true(innocent.is_clear(), "nothing follows a failure", where);
  }

  void expect_read_denied(DAT_RMR_TRIPLET name, Where where = {}) {
    const Buffer sink = a.buffer(name.segment_length);
    client.read(sink, name, 1, Endpoint::kPlain, where);
    expect_broken_by(1, DAT_DTO_ERR_REMOTE_ACCESS, where);
    expect_true(sink.is_clear(), "nothing was read", where);
  }

  void expect_denied(DAT_RMR_TRIPLET name, Where where = {}) {
    connect();
    expect_write_denied(name, where);
    connect();
    expect_read_denied(name, where);
  }

 private:
  uint64_t seed_ = 0;
};

TEST_P(Memory, QueryGivesWhatCreateDid) {
  uint8_t* start = a.allocate(10000) + 3;
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_PARAM made{};
  OK(dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL, {start}, 9000, a.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
                    &lmr, &made.lmr_context, &made.rmr_context, &made.registered_size,
                    &made.registered_address));
  const auto address = reinterpret_cast<DAT_VADDR>(start);
  HOLDS(made.registered_address <= address &&
        made.registered_address + made.registered_size >= address + 9000);
  const DAT_LMR_PARAM param = query(lmr);
  SAME(param.ia_handle, a.ia);
  SAME(param.mem_type, DAT_MEM_TYPE_VIRTUAL);
  SAME(param.region_desc.for_va, start);
  SAME(param.length, 9000);
  SAME(param.pz_handle, a.pz);
  SAME(param.mem_priv, DAT_MEM_PRIV_ALL_FLAG);
  SAME(param.va_type, DAT_VA_TYPE_VA);
  SAME(param.lmr_context, made.lmr_context);
  SAME(param.rmr_context, made.rmr_context);
  SAME(param.registered_size, made.registered_size);
  SAME(param.registered_address, made.registered_address);
  GIVES(DAT_INVALID_PARAMETER, dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, nullptr));
}

TEST_P(Memory, BadRegistrationsAreRefused) {
  Buffer nothing;
  GIVES(DAT_LENGTH_ERROR, a.try_register(nothing));
  Buffer buffer{a.allocate(64), 64};
  GIVES(DAT_INVALID_PARAMETER, try_register(a, static_cast<DAT_MEM_TYPE>(3), {buffer.data}, buffer));
  GIVES(DAT_INVALID_HANDLE, try_register(a, DAT_MEM_TYPE_LMR, {.for_lmr_handle = a.pz}, buffer));
  GIVES(DAT_INVALID_PARAMETER,
        dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL, {buffer.data}, 64, a.pz, kAllPrivileges, DAT_VA_TYPE_VA,
                       nullptr, nullptr, nullptr, nullptr, nullptr));
  buffer.size = ~size_t{0};
  HOLDS(a.try_register(buffer) != DAT_SUCCESS);
  OK(dat_pz_free(a.pz));
}

TEST_P(Memory, ZeroBasedAddressingIsAsTheAttributeSays) {
  Buffer buffer{b.allocate(256), 256};
  const DAT_RETURN result = try_register(b, DAT_MEM_TYPE_VIRTUAL, {buffer.data}, buffer, DAT_VA_TYPE_ZB);
  GIVES(b.limits.zb_supported ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED, result);
  if (result != DAT_SUCCESS) return;
  connect();
  expect_access({16, 32, buffer.rmr_context}, buffer.slice(16, 32));
}

TEST_P(Memory, ARegionCanBeMadeFromAnother) {
  connect();
  const Buffer original = b.buffer(5000, kLocalPrivileges, b.zone());
  Buffer again{original.data, 0};  // The length is the original's, whatever is passed.
  OK(try_register(b, DAT_MEM_TYPE_LMR, {.for_lmr_handle = original.lmr}, again));
  SAME(query(again.lmr).mem_type, DAT_MEM_TYPE_LMR);
  again.size = original.size;
  OK(dat_lmr_free(original.lmr));
  expect_access(again.remote(), again);
}

TEST_P(Memory, SharedMemoryIsRegisteredUnderAnId) {
  constexpr size_t kSize = 64 * kKiB;
  void* pages = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  char id[DAT_LMR_COOKIE_SIZE] = {0, 'i', 'd'};
  Buffer near{static_cast<uint8_t*>(pages), kSize};
  Buffer far = near;
  OK(try_register(a, DAT_MEM_TYPE_SHARED_VIRTUAL, {.for_shared_memory = {pages, &id}}, near));
  OK(try_register(b, DAT_MEM_TYPE_SHARED_VIRTUAL, {.for_shared_memory = {pages, &id}}, far));
  const DAT_LMR_PARAM param = query(far.lmr);
  SAME(param.mem_type, DAT_MEM_TYPE_SHARED_VIRTUAL);
  SAME(param.region_desc.for_shared_memory.virtual_address, pages);
  SAME(std::memcmp(param.region_desc.for_shared_memory.shared_memory_id, id, sizeof id), 0);
  connect();
  expect_access(far.remote(), far);
  OK(dat_lmr_free(near.lmr));
  OK(dat_lmr_free(far.lmr));
  munmap(pages, kSize);
}

TEST_P(Memory, StackMemoryWorks) {
  connect();
  uint8_t stack[300] = {};
  Buffer buffer{stack, sizeof stack};
  OK(b.try_register(buffer));
  expect_access(buffer.remote(), buffer);
  OK(dat_lmr_free(buffer.lmr));
}

TEST_P(Memory, SyncChecksItsSegments) {
  const Buffer buffer = a.buffer(64);
  Segments segments{buffer.first(8), a.buffer(8, kAllPrivileges, a.zone())};
  OK(dat_lmr_sync_rdma_read(a.ia, segments.data(), 2));
  OK(dat_lmr_sync_rdma_write(a.ia, segments.data(), 2));
  segments.triplets[1].segment_length = 9;
  GIVES(DAT_INVALID_PARAMETER, dat_lmr_sync_rdma_read(a.ia, segments.data(), 2));
  GIVES(DAT_INVALID_PARAMETER, dat_lmr_sync_rdma_write(a.ia, segments.data(), 2));
  GIVES(DAT_INVALID_PARAMETER, dat_lmr_sync_rdma_write(a.ia, nullptr, 1));
}

TEST_P(Memory, LocalFaultsAreReturnedByThePost) {
  connect();
  const Buffer good = a.buffer(64);
  const DAT_RMR_TRIPLET far = b.buffer(256).remote();
  const auto expect_refused = [&](DAT_RETURN_TYPE type, const Buffer& bad, Where where = {}) {
    expect_type(type, client.try_send({good, bad}, 0), "a send", where);
    expect_type(type, client.try_recv({good, bad}, 0), "a receive", where);
    expect_type(type, client.try_write({good, bad}, far, 0), "a write", where);
    expect_type(type, client.try_read({good, bad}, far, 0), "a read", where);
  };
  Buffer inner = a.buffer(128).slice(32, 64);
  OK(a.try_register(inner));
  expect_refused(DAT_INVALID_PARAMETER, {inner.data - 1, 8, inner.lmr, inner.lmr_context});
  expect_refused(DAT_INVALID_PARAMETER, {inner.data + 1, 64, inner.lmr, inner.lmr_context});
  expect_refused(DAT_INVALID_PARAMETER,
                 {reinterpret_cast<uint8_t*>(~uintptr_t{3}), 8, inner.lmr, inner.lmr_context});
  expect_refused(DAT_PROTECTION_VIOLATION, a.buffer(8, kAllPrivileges, a.zone()));
  OK(dat_lmr_free(inner.lmr));
  expect_refused(DAT_PRIVILEGES_VIOLATION, inner);

  const Buffer read_only = a.buffer(8, DAT_MEM_PRIV_LOCAL_READ_FLAG);
  GIVES(DAT_PRIVILEGES_VIOLATION, client.try_recv(read_only, 0));
  GIVES(DAT_PRIVILEGES_VIOLATION, client.try_read(read_only, far, 0));
  client.expect_silence();
  expect_working();
}

TEST_P(Memory, AUsedContextIsCheckedAgainAfterAFree) {
  connect();
  const Buffer source = a.buffer(8);
  const DAT_RMR_TRIPLET far = b.buffer(8).remote();
  client.write(source, far, 1);
  client.completed(1);
  OK(dat_lmr_free(source.lmr));
  GIVES(DAT_PRIVILEGES_VIOLATION, client.try_write(source, far, 2));
}

TEST_P(Memory, SendingNeedsNoReadPrivilege) {
  connect();
  const Buffer sink = b.buffer(kKiB, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
  server.recv(sink, 1);
  client.send(a.buffer(kKiB, DAT_MEM_PRIV_LOCAL_WRITE_FLAG).fill(1), 2);
  server.received(1);
  HOLDS(sink.holds(1));
}

TEST_P(Memory, PostedReceivesDoNotHoldARegion) {
  connect();
  const Buffer sink = b.buffer(8);
  server.recv(sink, 1);
  OK(dat_lmr_free(sink.lmr));
  server.disconnect();
  expect_flushed(server.recv_evd, 1);
}

TEST_P(Memory, AReceiveIntoAFreedRegionFailsAndWritesNothing) {
  for (const size_t size : {size_t{8}, 200 * kKiB}) {
    connect();
    const Buffer sink = b.buffer(size);
    server.recv(sink, 1);
    OK(dat_lmr_free(sink.lmr));
    client.send(a.buffer(size).fill(1), 2);
    HOLDS(completion_of(next_event(server.recv_evd)).status != DAT_DTO_SUCCESS);
    HOLDS(completion_of(next_event(client.request_evd)).status != DAT_DTO_SUCCESS);
    server.expect(DAT_CONNECTION_EVENT_BROKEN);
    HOLDS(sink.is_clear());
  }
}

// Small and large transfers take different paths, and each must check.
constexpr size_t kPathSizes[] = {16, 200 * kKiB};

TEST_P(Memory, APeerIsHeldToTheRange) {
  for (const size_t size : kPathSizes) {
    const Buffer whole = b.buffer(size + 16, kLocalPrivileges).fill(1);
    Buffer granted = whole.slice(8, size);
    OK(b.try_register(granted));
    for (const DAT_VADDR address :
         {granted.remote().virtual_address - 1, granted.remote().virtual_address + 1, ~DAT_VADDR{7}}) {
      expect_denied({address, static_cast<DAT_SEG_LENGTH>(size), granted.rmr_context});
    }
    HOLDS(whole.holds(1));
  }
}

TEST_P(Memory, APeerIsHeldToTheKeyAndTheZone) {
  for (const size_t size : kPathSizes) {
    const Buffer secret = b.buffer(size).fill(1);
    DAT_RMR_TRIPLET name = secret.remote();
    name.rmr_context ^= 1;
    expect_denied(name);
    const Buffer elsewhere = b.buffer(size, kAllPrivileges, b.zone()).fill(2);
    expect_denied(elsewhere.remote());
    HOLDS(secret.holds(1) && elsewhere.holds(2));
  }
}

TEST_P(Memory, APeerIsHeldToThePrivileges) {
  for (const size_t size : kPathSizes) {
    const Buffer readable = b.buffer(size, join(kLocalPrivileges, DAT_MEM_PRIV_REMOTE_READ_FLAG)).fill(1);
    connect();
    client.read(a.buffer(size), readable.remote(), 7);
    client.completed(7);
    expect_write_denied(readable.remote());
    HOLDS(readable.holds(1));

    const Buffer writable = b.buffer(size, join(kLocalPrivileges, DAT_MEM_PRIV_REMOTE_WRITE_FLAG));
    connect();
    client.write(a.buffer(size).fill(2), writable.remote(), 7);
    client.completed(7);
    expect_read_denied(writable.remote());
  }
}

TEST_P(Memory, AFreedKeyIsDeadEvenIfTheMemoryIsRegisteredAgain) {
  for (const size_t size : kPathSizes) {
    connect();
    const Buffer old = b.buffer(size);
    expect_access(old.remote(), old);
    OK(dat_lmr_free(old.lmr));
    Buffer again = old.fill(1000);
    OK(b.try_register(again));
    expect_write_denied(old.remote());
    HOLDS(old.holds(1000));
  }
}

ON_EVERY_ADAPTER(Memory);

class Window : public Memory {
 protected:
  void SetUp() override {
    if (b.limits.max_rmrs == 0) {
      GIVES(DAT_MODEL_NOT_SUPPORTED, dat_rmr_create(b.pz, &rmr));
      excuse_functions(GetParam(), "rmr");
      excuse_functions(GetParam(), "invalidate");
    }
    SKIP_WITHOUT(b.limits.max_rmrs);
    OK(dat_rmr_create(b.pz, &rmr));
    connect();
  }

  DAT_RETURN try_bind(const Endpoint& through, const Buffer& range, DAT_MEM_PRIV_FLAGS privileges,
                      DAT_COMPLETION_FLAGS flags = Endpoint::kPlain) {
    const DAT_LMR_TRIPLET triplet = range.local();
    name = range.remote();
    return dat_rmr_bind(rmr, range.lmr, &triplet, privileges, DAT_VA_TYPE_VA, through.handle, cookie(77),
                        flags, &name.rmr_context);
  }

  void expect_bind_event(const Endpoint& through, DAT_DTO_COMPLETION_STATUS status, Where where = {}) const {
    const auto done = expect_event(through.request_evd, DAT_RMR_BIND_COMPLETION_EVENT, where)
                          .event_data.rmr_completion_event_data;
    expect_equal(done.rmr_handle, rmr, "rmr_handle", where);
    expect_equal(done.user_cookie.as_64, 77, "the cookie", where);
    expect_equal(done.status, status, "the status", where);
  }

  void bind(const Buffer& range, DAT_MEM_PRIV_FLAGS privileges = kRemotePrivileges, Where where = {}) {
    require_success(try_bind(server, range, privileges), "dat_rmr_bind", where);
    expect_bind_event(server, DAT_DTO_SUCCESS, where);
  }

  DAT_RMR_PARAM query() const {
    DAT_RMR_PARAM param;
    std::memset(&param, 0xee, sizeof param);
    OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
    return param;
  }

  void send_invalidating(DAT_BOOLEAN invalidate) {
    DAT_LMR_TRIPLET message = a.buffer(8).fill(1).local();
    OK(dat_ep_post_send_with_invalidate(client.handle, 1, &message, cookie(5), Endpoint::kPlain, invalidate,
                                        name.rmr_context));
  }

  DAT_RMR_HANDLE rmr = nullptr;
  DAT_RMR_TRIPLET name{};
  Buffer region = b.buffer(256 * kKiB, kLocalPrivileges);
  Buffer range = region.slice(kKiB, 100 * kKiB);
};

TEST_P(Window, OpensPartOfARegion) {
  bind(range);
  const DAT_RMR_PARAM param = query();
  SAME(param.ia_handle, b.ia);
  SAME(param.pz_handle, b.pz);
  SAME(param.lmr_triplet.virtual_address, range.local().virtual_address);
  SAME(param.lmr_triplet.segment_length, range.size);
  SAME(param.lmr_triplet.lmr_context, range.lmr_context);
  SAME(param.mem_priv, kRemotePrivileges);
  SAME(param.rmr_context, name.rmr_context);
  SAME(param.rmr_scope, DAT_RMR_SCOPE_PZ);
  SAME(param.va_type, DAT_VA_TYPE_VA);
  expect_access(name, range);

  connect();  // Any endpoint of the zone may use it.
  expect_access(name, range);
  ++name.virtual_address;
  expect_denied(name);
}

TEST_P(Window, GrantsOnlyItsOwnPrivileges) {
  bind(range, DAT_MEM_PRIV_REMOTE_READ_FLAG);
  expect_write_denied(name);
  connect();
  bind(range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
  expect_read_denied(name);
}

TEST_P(Window, RebindUnbindAndFreeEachKillTheKey) {
  bind(range);
  const DAT_RMR_TRIPLET first = name;
  bind(range);
  HOLDS(name.rmr_context != first.rmr_context);
  expect_access(name, range);
  expect_write_denied(first);

  connect();
  const DAT_RMR_TRIPLET second = name;
  bind(range.first(0));
  expect_write_denied(second);

  connect();
  bind(range);
  OK(dat_rmr_free(rmr));
  expect_write_denied(name);
}

TEST_P(Window, HoldsItsRegionAndZone) {
  const Buffer other = b.buffer(64);
  bind(range);
  GIVES(DAT_INVALID_STATE, dat_lmr_free(region.lmr));
  bind(other);
  OK(dat_lmr_free(region.lmr));
  GIVES(DAT_INVALID_STATE, dat_lmr_free(other.lmr));
  OK(dat_rmr_free(rmr));
  OK(dat_lmr_free(other.lmr));

  DAT_PZ_HANDLE zone = b.zone();
  OK(dat_rmr_create(zone, &rmr));
  GIVES(DAT_INVALID_STATE, dat_pz_free(zone));
}

TEST_P(Window, ItsKeyMayBeSentRightBehindTheBind) {
  client.recv({}, 1);
  OK(try_bind(server, range, kRemotePrivileges, DAT_COMPLETION_SUPPRESS_FLAG));
  server.send({}, 2);
  client.received(1);
  expect_access(name, range);
  server.completed(2);
}

TEST_P(Window, ABindCompletesInItsTurnOrIsFlushed) {
  server.send({}, 1);
  OK(try_bind(server, range, kRemotePrivileges));
  expect_quiet(server.request_evd);
  client.recv({}, 1);
  server.completed(1);
  expect_bind_event(server, DAT_DTO_SUCCESS);

  server.disconnect();
  server.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
  OK(try_bind(server, range, kRemotePrivileges));
  expect_bind_event(server, DAT_RMR_BIND_FAILURE);
  expect_denied(name);
}

TEST_P(Window, BadBindsChangeNothing) {
  bind(range);
  const DAT_RMR_TRIPLET bound = name;
  GIVES(DAT_INVALID_STATE, try_bind(b.endpoint(), range, kRemotePrivileges));
  GIVES(DAT_INVALID_PARAMETER,
        try_bind(server, {region.data + 1, region.size, region.lmr, region.lmr_context}, kRemotePrivileges));
  GIVES(DAT_PROTECTION_VIOLATION, try_bind(server, b.buffer(8, kAllPrivileges, b.zone()), kRemotePrivileges));
  GIVES(DAT_PRIVILEGES_VIOLATION,
        try_bind(server, b.buffer(8, DAT_MEM_PRIV_LOCAL_READ_FLAG), DAT_MEM_PRIV_REMOTE_WRITE_FLAG));
  GIVES(DAT_PRIVILEGES_VIOLATION,
        try_bind(server, b.buffer(8, DAT_MEM_PRIV_LOCAL_WRITE_FLAG), DAT_MEM_PRIV_REMOTE_READ_FLAG));
  GIVES(DAT_INVALID_PARAMETER, dat_rmr_create(b.pz, nullptr));
  server.expect_silence();
  expect_access(bound, range);
}

TEST_P(Window, OneForAnEndpointServesThatEndpointAlone) {
  OK(dat_rmr_create_for_ep(b.pz, &rmr));
  SAME(query().rmr_scope, DAT_RMR_SCOPE_EP);
  bind(range);
  expect_access(name, range);
  expect_denied(name);
}

TEST_P(Window, ThePeerInvalidatesItWithASend) {
  OK(dat_rmr_create_for_ep(b.pz, &rmr));
  bind(range);
  const Buffer message = b.buffer(8);
  server.recv(message, 1);
  send_invalidating(DAT_FALSE);
  SAME(server.received(1).operation, DAT_DTO_RECEIVE);
  client.completed(5);
  expect_access(name, range);

  message.clear();
  server.recv(message, 2);
  send_invalidating(DAT_TRUE);
  const Completion received = server.received(2);
  SAME(received.operation, DAT_DTO_RECEIVE_WITH_INVALIDATE);
  SAME(received.rmr_context, name.rmr_context);
  HOLDS(message.holds(1));
  client.completed(5);
  expect_write_denied(name);
}

TEST_P(Window, ThePeerCannotInvalidateARegion) {
  const Buffer kept = b.buffer(64);
  name = kept.remote();
  server.recv(b.buffer(8), 1);
  send_invalidating(DAT_TRUE);
  HOLDS(completion_of(next_event(client.request_evd)).status != DAT_DTO_SUCCESS);
  client.expect(DAT_CONNECTION_EVENT_BROKEN);
  connect();
  expect_access(name, kept);
}

TEST_P(Window, AReadCanLandInAWindowOrARegion) {
  const Buffer source = a.buffer(range.size).fill(1);
  const DAT_RMR_TRIPLET from = source.remote();
  const auto read_into = [&](DAT_RMR_TRIPLET into) {
    return dat_ep_post_rdma_read_to_rmr(server.handle, &into, cookie(3), &from, Endpoint::kPlain);
  };
  bind(range);
  require_success(read_into(name), "dat_ep_post_rdma_read_to_rmr");
  SAME(server.completed(3).operation, DAT_DTO_RDMA_READ);
  HOLDS(range.holds(1));

  const Buffer plain = b.buffer(range.size);
  OK(read_into(plain.remote()));
  server.completed(3);
  HOLDS(plain.holds(1));

  ++name.virtual_address;
  GIVES(DAT_INVALID_PARAMETER, read_into(name));
  bind(range, DAT_MEM_PRIV_REMOTE_READ_FLAG);
  GIVES(DAT_PRIVILEGES_VIOLATION, read_into(name));
}

ON_EVERY_ADAPTER(Window);

}  // namespace
}  // namespace redat::test
