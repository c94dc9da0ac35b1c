// Memory regions, and the promise that a peer touches only what it was granted.
#include <sys/mman.h>

#include <cstring>

#include "tests/api/remote_access.h"

namespace redat::test {
namespace {

class Memory : public RemoteAccess {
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
};

TEST_P(Memory, QueryGivesWhatCreateDid) {
  uint8_t* start = a.allocate(10000) + 3;
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_PARAM made{};
  OK(dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL, {start}, 9000, a.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
                    &lmr, &made.lmr_context, &made.rmr_context, &made.registered_size,
                    &made.registered_address));
  const DAT_VADDR address = reinterpret_cast<uintptr_t>(start);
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

}  // namespace
}  // namespace redat::test
