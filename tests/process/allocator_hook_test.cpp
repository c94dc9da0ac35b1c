// A process whose allocator calls DAT, as an MPI's registration cache does.
#include "tests/support/fixture.h"

#include <sys/wait.h>

#include <atomic>
#include <mutex>

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void __libc_free(void*);
}

namespace redat::test {
namespace {

std::atomic<void (*)()> hook = nullptr;
thread_local bool in_hook = false;

void run_hook() {
  void (*const current)() = hook;
  if (current == nullptr || std::exchange(in_hook, true)) return;
  current();
  in_hook = false;
}

// The cache's lock is held around its DAT calls, and the allocator waits for it.
class Cache {
 public:
  static inline std::atomic<long> flushes = 0;
  static inline std::atomic<long> failures = 0;

  static void add(const Side& side, Buffer memory) {
    in_hook = true;
    if (const std::lock_guard held(lock_); stale_ == nullptr) {
      failures += side.try_register(memory) != DAT_SUCCESS;
      stale_ = memory.lmr;
    }
    in_hook = false;
  }

  static void flush() {
    const std::lock_guard held(lock_);
    if (stale_ == nullptr) return;
    failures += dat_lmr_free(std::exchange(stale_, nullptr)) != DAT_SUCCESS;
    ++flushes;
  }

 private:
  static inline std::mutex lock_;
  static inline DAT_LMR_HANDLE stale_ = nullptr;
};

void connect_and_part(Side& side, const Listener& listener) {
  const Endpoint active = side.endpoint();
  const Endpoint passive = side.endpoint();
  establish(active, listener, passive);
  expect_delivery(side, active, side, passive);
  active.disconnect();
  passive.expect_final();
  OK(dat_ep_free(active.handle));
  OK(dat_ep_free(passive.handle));
}

// Each runs in a process of its own, so that a deadlock meets a deadline.
using AllocatorHook = OnTarget;

TEST_P(AllocatorHook, IsNotCalledInSteadyTraffic) {
  Peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    const Endpoint active = side.endpoint();
    const Endpoint passive = side.endpoint();
    establish(active, side.listen(), passive);
    const Buffer source = side.buffer(kMiB);
    const Buffer sink = side.buffer(kMiB);
    const auto await = [](DAT_EVD_HANDLE evd, bool polling) {
      DAT_EVENT event;
      DAT_COUNT more = 0;
      if (polling && dat_evd_dequeue(evd, &event) == DAT_SUCCESS) return true;
      return dat_evd_wait(evd, microseconds(kPatience), 1, &event, &more) == DAT_SUCCESS;
    };

    static std::atomic<long> calls = 0;
    bool done = true;
    hook = [] { ++calls; };
    for (int round = 0; round < 60 && done; ++round) {
      DAT_LMR_TRIPLET from = source.first(size_t{8} << round % 18).local();
      DAT_LMR_TRIPLET into = sink.local();
      const DAT_RMR_TRIPLET remote = sink.remote();
      constexpr auto kPlain = DAT_COMPLETION_DEFAULT_FLAG;
      done = dat_ep_post_rdma_write(active.handle, 1, &from, {}, &remote, kPlain) == DAT_SUCCESS &&
             dat_ep_post_rdma_read(active.handle, 1, &from, {}, &remote, kPlain) == DAT_SUCCESS &&
             dat_ep_post_send(active.handle, 1, &from, {}, kPlain) == DAT_SUCCESS;
      // The background thread takes over, and the send finds no receive.
      if (round % 7 == 0) std::this_thread::sleep_for(5ms);
      done &= dat_ep_post_recv(passive.handle, 1, &into, {}, kPlain) == DAT_SUCCESS;
      for (auto* evd : {passive.recv_evd, active.request_evd, active.request_evd, active.request_evd})
        done &= await(evd, round % 2 == 0);
      done &= dat_ep_post_recv(passive.handle, -1, &into, {}, kPlain) != DAT_SUCCESS;
    }
    hook = nullptr;
    REQUIRE(done);
    require(calls == 0, (std::to_string(calls) + " calls to the allocator").c_str());
  }).finish();
}

TEST_P(AllocatorHook, MayFreeLmrsWhileAnotherThreadCreatesThem) {
  Peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    const Buffer memory{side.allocate(4 * kKiB), 4 * kKiB};
    const Listener listener = side.listen();
    std::atomic<bool> done = false;
    hook = Cache::flush;
    Worker registrar([&] {
      for (; !done; std::this_thread::sleep_for(100us)) Cache::add(side, memory);
    });
    try {
      for (int round = 0; round < 10 || Cache::flushes < 50; ++round) connect_and_part(side, listener);
    } catch (...) {
      done = true;
      throw;
    }
    done = true;
    registrar.join();
    hook = nullptr;
    REQUIRE(Cache::failures == 0);
  }).finish();
}

TEST_P(AllocatorHook, MayFreeLmrsFromItsForkHandlers) {
  Peer(target.far, [](Parent& parent) {
    static std::mutex arena;
    static DAT_LMR_HANDLE inherited = nullptr;
    static DAT_RETURN in_child = DAT_SUCCESS;
    pthread_atfork([] { arena.lock(), Cache::flush(); }, [] { Cache::flush(), arena.unlock(); },
                   [] { in_child = dat_lmr_free(inherited); });
    Side side(parent.place);
    const Buffer memory = side.buffer(4 * kKiB);
    inherited = memory.lmr;
    std::atomic<bool> done = false;
    Worker registrar([&] {
      for (; !done; std::this_thread::sleep_for(20us)) {
        const std::lock_guard held(arena);
        Cache::flush();
        Cache::add(side, memory);
      }
    });
    bool children_passed = true;
    for (int round = 0; round < 40; ++round) {
      const pid_t child = fork();
      if (child == 0) _exit(DAT_GET_TYPE(in_child) == DAT_INVALID_HANDLE ? 0 : 1);
      int status = -1;
      children_passed &= waitpid(child, &status, 0) == child && status == 0;
    }
    done = true;
    registrar.join();
    REQUIRE(children_passed);
    REQUIRE(Cache::failures == 0);
    OK(dat_lmr_free(inherited));
  }).finish();
}

TEST_P(AllocatorHook, GetsAnAnswerToAnyOtherCall) {
  Peer(target.far, [](Parent& parent) {
    Side side(parent.place);
    const Listener listener = side.listen();
    static DAT_EVD_HANDLE evd = side.evd(DAT_EVD_SOFTWARE_FLAG);
    static std::atomic<long> refused = 0, unexpected = 0;
    hook = [] {
      DAT_EVENT event;
      const DAT_RETURN type = DAT_GET_TYPE(dat_evd_dequeue(evd, &event));
      if (type != DAT_QUEUE_EMPTY) ++(type == DAT_INVALID_STATE ? refused : unexpected);
    };
    connect_and_part(side, listener);
    hook = nullptr;
    REQUIRE(unexpected == 0);
    // Only rdma-core allocates inside these calls.
    REQUIRE((refused > 0) == parent.place.is_verbs());
  }).finish();
}

ON_EVERY_ADAPTER(AllocatorHook);

}  // namespace
}  // namespace redat::test

extern "C" {
void* malloc(size_t size) noexcept { return redat::test::run_hook(), __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept {
  return redat::test::run_hook(), __libc_calloc(count, size);
}
void free(void* memory) noexcept { __libc_free(memory), redat::test::run_hook(); }
}
