// System V segments registered as DAT_MEM_TYPE_SHARED_VIRTUAL. On shm, a write into one that the writer has
// registered too can be a store of the writer's own.
#include "tests/support/fixture.h"

#include <sched.h>
#include <sys/shm.h>

namespace redat::test {
namespace {

constexpr size_t kSegmentSize = 4 * kKiB;
constexpr const char* kStores = "REDAT_SHM_SHARED_STORES";

// Attached and registered. It goes when the last process has detached it.
class Segment {
 public:
  explicit Segment(const Side& side)
      : Segment(side, require_system(shmget(IPC_PRIVATE, kSegmentSize, 0600), "shmget")) {}
  Segment(const Side& side, int existing) : id(existing) {
    void* const pages = shmat(id, nullptr, 0);
    shmctl(id, IPC_RMID, nullptr);
    require_system(reinterpret_cast<long>(pages), "shmat");
    memory = {static_cast<uint8_t*>(pages), kSegmentSize};
    char name[DAT_LMR_COOKIE_SIZE] = "segment";
    OK(dat_lmr_create(side.ia, DAT_MEM_TYPE_SHARED_VIRTUAL, {.for_shared_memory = {pages, &name}},
                      kSegmentSize, side.pz, kAllPrivileges, DAT_VA_TYPE_VA, &memory.lmr, &memory.lmr_context,
                      &memory.rmr_context, nullptr, nullptr));
  }
  Segment(const Segment&) = delete;
  ~Segment() { shmdt(memory.data); }

  const int id;
  Buffer memory;
};

void enter_new_ipc_namespace() {
  require_system(unshare(CLONE_NEWIPC), "unshare");
  // The first segment gets id 0, which the library treats as private memory. This one goes with the
  // namespace.
  require_system(shmget(IPC_PRIVATE, kSegmentSize, 0600), "shmget");
}

void offer_own_segment(Parent& parent) {
  enter_new_ipc_namespace();
  const Side side(parent.place);
  const Segment segment(side);
  parent.accept(side, side.endpoint());
  parent.put(segment.id);
  parent.put(segment.memory.remote());
  parent.await();
  REQUIRE(segment.memory.holds(2));
}

using SharedSegment = OnTarget;

TEST_P(SharedSegment, TheSameIdInAnotherIpcNamespaceIsOtherMemory) {
  const Setting stores(kStores, "on");
  if (!can_make_namespaces()) GTEST_SKIP() << "making an IPC namespace needs root";
  Peer(target.far, [](Parent& parent) {
    enter_new_ipc_namespace();
    Peer other(parent.place, offer_own_segment);
    Side side(parent.place);
    const Segment namesake(side);
    const Endpoint endpoint = side.endpoint();
    other.connect(endpoint);
    REQUIRE(other.get<int>() == namesake.id);
    const auto remote = other.get<DAT_RMR_TRIPLET>();
    // The first write with a key always goes through the target.
    for (const uint64_t seed : {1, 2}) {
      endpoint.write(side.buffer(kSegmentSize).fill(seed), remote, seed);
      endpoint.completed(seed);
    }
    REQUIRE(namesake.memory.is_clear());
    other.signal();
    other.finish();
  }).finish();
}

// Writes ever higher numbers into the segment's last word until the connection ends.
void count_into_segment(Parent& parent) {
  Side side(parent.place);
  const Segment segment(side, parent.get<int>());
  const Endpoint endpoint = side.endpoint();
  parent.connect(endpoint);
  const auto remote = parent.get<DAT_RMR_TRIPLET>();
  const Buffer word = side.buffer(8);
  uint64_t count = 0;
  do {
    word.set_last_word(++count);
    endpoint.write(word, remote, 0);
  } while (expect_returned(endpoint.request_evd, 0, 1) == 1);
}

TEST_P(SharedSegment, APeerThatMapsItTooStoresNothingAfterAFree) {
  const Setting stores(kStores, "on");
  const Side side(target.near);
  for (int round = 0; round < 6; ++round) {
    const Segment segment(side);
    const Buffer word = segment.memory.from(kSegmentSize - 8);
    const Endpoint endpoint = side.endpoint();
    Peer peer(target.far, count_into_segment);
    peer.put(segment.id);
    peer.accept(side, endpoint);
    peer.put(word.remote());
    eventually("the writes are under way", [&] { return word.last_word() > 10; });
    OK(round % 2 == 0 ? dat_lmr_free(word.lmr) : dat_ep_free(endpoint.handle));
    word.set_last_word(0);
    peer.finish();
    SAME(word.last_word(), 0);
  }
}

TEST_P(SharedSegment, AStoppedPeerHoldsUpNoFreeAndStoresNothingAfterIt) {
  const Side side(target.near);
  for (int round = 0; round < 4; ++round) {
    const Segment segment(side);
    const Buffer word = segment.memory.from(kSegmentSize - 8);
    Peer peer(target.far, count_into_segment);
    peer.put(segment.id);
    peer.accept(side, side.endpoint());
    peer.put(word.remote());
    eventually("the writes are under way", [&] { return word.last_word() > 10; });
    peer.stop();
    OK(dat_lmr_free(word.lmr));
    word.set_last_word(0);
    peer.resume();
    peer.finish();
    SAME(word.last_word(), 0);
  }
}

ON_EVERY_ADAPTER(SharedSegment);

}  // namespace
}  // namespace redat::test
