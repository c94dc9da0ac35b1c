// A region's contexts, and regions whose pages do not allow what their rights do.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "tests/api/remote_access.h"

namespace redat::test {
namespace {

// Small and large regions are checked, and written, in different ways.
constexpr size_t kRegionSizes[] = {8 * kKiB, 512 * kKiB};

class Mapped : public Buffer {
 public:
  explicit Mapped(size_t length, int file = -1) {
    void* const pages = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                             file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    REQUIRE(pages != MAP_FAILED);
    data = static_cast<uint8_t*>(pages);
    size = length;
  }
  Mapped(const Mapped&) = delete;
  ~Mapped() {
    if (lmr != nullptr) dat_lmr_free(lmr);
    munmap(data, size);
  }

  void protect_from(size_t offset, int protection) const {
    require_system(mprotect(data + offset, size - offset, protection), "mprotect");
  }
};

// Holds pattern 1, is read-only from `offset` on, and is registered with all rights.
struct Constant : Mapped {
  Constant(const Side& side, size_t length, size_t offset = 0) : Mapped(length) {
    fill(1);
    protect_from(offset, PROT_READ);
    OK(side.try_register(*this));
  }
};

class Region : public RemoteAccess {
 protected:
  // Devices differ in the status that they give.
  void expect_local_fault(DAT_EVD_HANDLE evd, Where where = {}) const {
    const DAT_DTO_COMPLETION_STATUS status = completion_of(next_event(evd, where)).status;
    expect_true(target.is_verbs() ? status != DAT_DTO_SUCCESS : status == DAT_DTO_ERR_LOCAL_PROTECTION,
                "the operation fails", where);
  }
};

TEST_P(Region, TheLocalContextServesAsTheRemoteKey) {
  connect();
  for (const size_t size : kRegionSizes) {
    const Buffer memory = b.buffer(size);
    SAME(memory.lmr_context, memory.rmr_context);
    expect_access({memory.remote().virtual_address, memory.remote().segment_length, memory.lmr_context},
                  memory);
  }
  const Buffer own = b.buffer(8, kLocalPrivileges);
  expect_denied({own.remote().virtual_address, 8, own.lmr_context});
}

TEST_P(Region, ContextsStayApartAsRegionsComeAndGo) {
  std::vector<Buffer> regions(300, {a.allocate(8), 8});
  for (Buffer& region : regions) OK(a.try_register(region));
  std::shuffle(regions.begin(), regions.end(), std::mt19937(1));
  const auto is_known = [&](const Buffer& region) {
    return dat_lmr_sync_rdma_read(a.ia, Segments(region).data(), 1) == DAT_SUCCESS;
  };
  for (; !regions.empty(); regions.pop_back()) {
    if (regions.size() % 20 == 0) HOLDS(std::ranges::all_of(regions, is_known));
    OK(dat_lmr_free(regions.back().lmr));
    HOLDS(!is_known(regions.back()));
  }
}

TEST_P(Region, ConstantsCanBeSentAndRead) {
  connect();
  for (const size_t size : kRegionSizes) {
    const Constant constant(b, size);
    const Buffer received = a.buffer(size);
    client.recv(received, 1);
    server.send(constant, 2);
    client.received(1);
    server.completed(2);
    HOLDS(received.holds(1));
    for (const uint64_t id : {3, 4}) {
      const Buffer read = a.buffer(size);
      client.read(read, constant.remote(), id);
      client.completed(id);
      HOLDS(read.holds(1));
    }
  }
}

TEST_P(Region, AWriteToReadOnlyPagesIsDenied) {
  for (const char* const query : {"on", "off"}) {
    const Setting setting("REDAT_PROCMAP_QUERY", query);
    Side side(target.far);
    for (const size_t size : kRegionSizes) {
      const Constant constant(side, size, size / 2);
      client = a.endpoint();
      server = side.endpoint();
      establish(client, side.listen(), server);
      // After a first access, shm may go round the target.
      client.read(a.buffer(size), constant.remote(), 7);
      client.completed(7);
      expect_write_denied(constant.remote());
      HOLDS(constant.holds(1));
    }
  }
}

TEST_P(Region, SoftwareWritesTheWritablePartOfARegion) {
  SKIP_WITHOUT(!target.is_verbs());
  connect();
  for (const size_t size : kRegionSizes) {
    const Constant mixed(b, size, size / 2);
    expect_access(mixed.first(size / 2).remote(), mixed.first(size / 2));
    server.recv(mixed, 3);
    client.send(a.buffer(size / 2).fill(9), 4);
    server.received(3);
    client.completed(4);
    HOLDS(mixed.first(size / 2).holds(9));
  }
}

TEST_P(Region, SoftwareDeniesAWriteThroughAWindowOnReadOnlyPages) {
  SKIP_WITHOUT(!target.is_verbs());
  connect();
  const Constant constant(b, kRegionSizes[0]);
  DAT_RMR_HANDLE window = nullptr;
  DAT_RMR_TRIPLET name = constant.remote();
  OK(dat_rmr_create(b.pz, &window));
  OK(dat_rmr_bind(window, constant.lmr, Segments(constant).data(), DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
                  server.handle, cookie(1), Endpoint::kPlain, &name.rmr_context));
  expect_event(server.request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
  expect_write_denied(name);
  OK(dat_rmr_free(window));
}

TEST_P(Region, AReceiveIntoReadOnlyPagesFails) {
  for (const size_t size : {size_t{8}, kRegionSizes[1]}) {
    for (const bool shared : {false, true}) {
      if (shared && !b.provider.srq_supported) continue;
      const Constant constant(b, kRegionSizes[1]);
      DAT_SRQ_HANDLE srq = shared ? b.srq(4) : nullptr;
      connect({}, {.srq = srq});
      OK(shared ? dat_srq_post_recv(srq, 1, Segments(constant).data(), cookie(1))
                : server.try_recv(constant, 1));
      client.send(a.buffer(size).fill(2), 2);
      expect_local_fault(server.recv_evd);
      HOLDS(completion_of(next_event(client.request_evd)).status != DAT_DTO_SUCCESS);
      server.expect_final();
      HOLDS(constant.holds(1));
    }
  }
}

TEST_P(Region, AReadIntoReadOnlyPagesFails) {
  for (const size_t size : kRegionSizes) {
    connect();
    const Buffer source = b.buffer(size);
    expect_access(source.remote(), source);
    const Constant constant(a, size);
    client.read(constant, source.remote(), 1);
    expect_local_fault(client.request_evd);
    client.expect_final();
  }
}

TEST_P(Region, AnAtomicOnOrIntoReadOnlyPagesFails) {
  SKIP_WITHOUT(a.attribute(DAT_IB_ATTR_FETCH_AND_ADD) == "TRUE");
  const auto add = [&](const Buffer& result, const Buffer& word) {
    connect();
    DAT_RMR_TRIPLET name = word.first(8).remote();
    OK(dat_ib_post_fetch_and_add(client.handle, uint64_t{1}, Segments(result.first(8)).data(), cookie(1),
                                 &name, Endpoint::kPlain));
  };
  const Constant word(b, kRegionSizes[0]);
  add(a.buffer(8), word);
  SAME(completion_of(next_event(client.request_evd)).status, DAT_DTO_ERR_REMOTE_ACCESS);
  const Constant result(a, kRegionSizes[0]);
  add(result, b.buffer(8));
  expect_local_fault(client.request_evd);
}

TEST_P(Region, ADatagramIntoReadOnlyPagesFails) {
  SKIP_WITHOUT(a.attribute(DAT_IB_ATTR_UD) == "TRUE");
  create({.service = kDatagram}, {.service = kDatagram});
  const Constant constant(b, kRegionSizes[0]);
  server.recv(constant, 1);
  client.connect(listener);
  server.accept(expect_datagram_request(listener.evd));
  const DAT_EVENT found = expect_event(client.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
  client.send_datagram(a.buffer(8), extension_of(found).remote_ah, 2);
  expect_local_fault(server.recv_evd);
}

TEST_P(Region, PagesThatCannotBeReadAreRefused) {
  for (const char* const query : {"on", "off"}) {
    const Setting setting("REDAT_PROCMAP_QUERY", query);
    const Side side(target.far);
    for (const size_t size : kRegionSizes) {
      Mapped guarded(size);
      guarded.protect_from(size / 2, PROT_NONE);
      GIVES(DAT_INVALID_PARAMETER, side.try_register(guarded));
      GIVES(DAT_INVALID_PARAMETER, side.try_register(guarded, DAT_MEM_PRIV_LOCAL_READ_FLAG));

      const Descriptor file(require_system(memfd_create("short", MFD_CLOEXEC), "memfd_create"));
      require_system(ftruncate(file.get(), size / 2), "ftruncate");
      Mapped past_the_end(size, file.get());
      GIVES(DAT_INVALID_PARAMETER, side.try_register(past_the_end));
    }
  }
}

ON_EVERY_ADAPTER(Region);

}  // namespace
}  // namespace redat::test
