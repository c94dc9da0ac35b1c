// Threads on one adapter post every kind of operation at random while their connections end and begin again,
// checked against a model (modelled_pair.h). random_run.h has the settings.
#include "tests/support/fixture.h"

#include <algorithm>
#include <filesystem>
#include <shared_mutex>

#include "tests/model/modelled_pair.h"

namespace redat::test {
namespace {

constexpr size_t kPairsOfAThread = 2;
constexpr size_t kDeepest = 1024;
constexpr size_t kLargest = 128 * kKiB;
constexpr size_t kSrqDepth = 16;
constexpr uint64_t kSrqBit = uint64_t{1} << 63;

// Each shard of an adapter has one.
size_t epoll_descriptors() {
  size_t count = 0;
  std::error_code closed_meanwhile;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    count += std::filesystem::read_symlink(entry, closed_meanwhile) == "anon_inode:[eventpoll]" ? 1 : 0;
  return count;
}

// Connections that share two DTO EVDs, a CNO and perhaps an SRQ.
class Group {
 public:
  Group(Side& side, Tally& tally, Random& random, bool shared, bool on_device)
      : shared_(shared), cno_(side.cno()) {
    const size_t count = kPairsOfAThread * (shared ? kTrafficThreads : 1);
    const auto length = static_cast<DAT_COUNT>(2 * count * kDeepest);
    evds_ = {side.evd(DAT_EVD_DTO_FLAG, length),
             side.evd(join(DAT_EVD_DTO_FLAG, DAT_EVD_RMR_BIND_FLAG), length)};
    if (shared && side.provider.srq_supported) {
      srq_ = side.srq(kSrqDepth);
      srq_slots_ = side.buffer(kSrqDepth * kLargest);
    }
    for (size_t index = 0; index < count; ++index) {
      const size_t depth = std::min<size_t>(kDeepest >> (random() % 3 * 4), side.limits.max_dto_per_ep);
      DAT_SRQ_HANDLE srq = index % 2 == 0 ? srq_ : nullptr;
      // Soft-RoCE loses an SRQ's buffer that is partly filled when the connection ends, so send one packet.
      const size_t largest =
          srq != nullptr && on_device ? 256 : std::min(kLargest, 512 * kKiB / depth / 8 * 8);
      pairs_.emplace_back(side, tally, PairShape{depth, largest, evds_[0], evds_[1], srq});
    }
  }

  ModelledPair& pair(int thread, size_t index) {
    return pairs_[(shared_ ? thread * kPairsOfAThread : 0) + index];
  }

  void step(int thread, Random& random) {
    ModelledPair& own = pair(thread, random() % kPairsOfAThread);
    DAT_EVD_HANDLE evd = evds_[random() % 2];
    const uint64_t roll = random() % 1000;
    if (roll < 200) return own.post_requests(random);
    if (roll < 400) return own.post_receives(random);
    if (roll < 500) return refill_srq(random);
    if (roll < 850) return reap(thread, evd, 0);
    if (roll < 975) return poll(thread, evd);
    if (roll < 985) return reap(thread, evd, 1 + random() % 200);
    if (roll < 995) return await_cno(thread, 1 + random() % 200);
    // A CNO keeps a group on the main shard, so a thread's own EVDs seldom have one.
    if (roll < 997) return OK(dat_evd_modify_cno(evd, random() % 8 < (shared_ ? 7 : 1) ? cno_ : nullptr));
    end(thread, own, random);
    own.connect();
  }

  void end(int thread, ModelledPair& own, Random& random) {
    own.disconnect(random);
    // A graceful disconnect waits for its sends, and they for receives.
    eventually("both ends have their final event", [&] {
      for (int turn = 0; turn < 16; ++turn) {
        own.post_receives(random);
        refill_srq(random);
        for (DAT_EVD_HANDLE evd : evds_) reap(thread, evd, 0);
      }
      return own.has_ended();
    });
    {
      const std::lock_guard alone(reaping_);
      for (DAT_EVD_HANDLE evd : evds_) {
        while (reap_one(thread, evd, 0)) continue;
      }
    }
    own.settle(random);
  }

  // Once every connection has ended.
  void check_srq() const {
    if (srq_ == nullptr) return;
    DAT_SRQ_PARAM param{};
    OK(dat_srq_query(srq_, DAT_SRQ_FIELD_ALL, &param));
    require(param.available_dto_count == std::count(in_srq_.begin(), in_srq_.end(), true),
            "the SRQ holds every buffer that has not come back");
  }

 private:
  void refill_srq(Random& random) {
    for (size_t left = random() % kSrqDepth; left > 0 && srq_ != nullptr; --left) {
      const size_t slot = random() % kSrqDepth;
      if (in_srq_[slot].exchange(true)) continue;
      DAT_LMR_TRIPLET into = srq_slots_.part(slot, kLargest).local();
      OK(dat_srq_post_recv(srq_, 1, &into, cookie(kSrqBit | slot)));
    }
  }

  // As a thread that spins on its EVD does, which is what makes threads contend for a lock.
  void poll(int thread, DAT_EVD_HANDLE evd) {
    const std::shared_lock beside_others(reaping_);
    for (int count = 0; count < 100; ++count) reap_one(thread, evd, 0);
  }

  void await_cno(int thread, DAT_TIMEOUT timeout) {
    DAT_EVD_HANDLE evd = nullptr;
    const DAT_RETURN result = dat_cno_wait(cno_, timeout, &evd);
    if (DAT_GET_TYPE(result) == DAT_QUEUE_EMPTY) return;
    OK(result);
    if (shared_ && evd == nullptr) return;  // Another thread took the CNO's last EVD away.
    require(evd == evds_[0] || evd == evds_[1], "a CNO names one of its EVDs");
    reap(thread, evd, 0);
  }

  void reap(int thread, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout) {
    const std::shared_lock beside_others(reaping_);
    for (int count = 0; count < 8 && reap_one(thread, evd, timeout); ++count) timeout = 0;
  }

  bool reap_one(int thread, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout) {
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    const DAT_RETURN result =
        timeout == 0 ? dat_evd_dequeue(evd, &event) : dat_evd_wait(evd, timeout, 1, &event, &more);
    if (result == DAT_QUEUE_EMPTY || DAT_GET_TYPE(result) == DAT_TIMEOUT_EXPIRED) return false;
    if (shared_ && DAT_GET_TYPE(result) == DAT_INVALID_STATE) return false;  // Another thread waits on it.
    OK(result);
    REQUIRE(event.evd_handle == evd);

    const uint64_t id = evd == evds_[0] ? completion_of(event).user_cookie.as_64 : 0;
    std::optional<Buffer> buffer;
    if ((id & kSrqBit) != 0) buffer = srq_slots_.part(id ^ kSrqBit, kLargest);
    if (std::ranges::none_of(pairs_, [&](ModelledPair& pair) { return pair.check(event, thread, buffer); }))
      fail("nobody's " + describe(event));
    require(!buffer || in_srq_[id ^ kSrqBit].exchange(false), "an SRQ's buffer comes back once");
    return true;
  }

  const bool shared_;
  DAT_CNO_HANDLE cno_;
  std::array<DAT_EVD_HANDLE, 2> evds_{};  // For receives, and for requests.
  DAT_SRQ_HANDLE srq_ = nullptr;
  Buffer srq_slots_;
  std::array<std::atomic<bool>, kSrqDepth> in_srq_{};
  std::deque<ModelledPair> pairs_;
  // Held alone, it shows that no other thread has an event that it has yet to check.
  std::shared_mutex reaping_;
};

class RandomTraffic : public OnTarget {
 protected:
  void run(bool shared) {
    const RandomRun run;
    const auto end = Clock::now() + run.length;
    Tally tally;
    Random seeds(run.seed);
    for (int episodes = 0; episodes < 3 || Clock::now() < end; ++episodes)
      run_episode(shared, seeds(), tally);
    HOLDS(tally.checked_transfers > 0 && tally.flushed > 0);
    tally.print(GetParam());
  }

 private:
  // One life of an adapter, from open to close.
  void run_episode(bool shared, uint64_t seed, Tally& tally) {
    Side side(target.far);
    Random shapes(seed);
    std::deque<Group> groups;
    for (int index = 0; index < (shared ? 1 : kTrafficThreads); ++index)
      groups.emplace_back(side, tally, shapes, shared, target.is_verbs());
    const size_t on_one_shard = epoll_descriptors();
    const bool groups_move = !shared && !target.is_verbs();
    in_parallel(kTrafficThreads, [&](int thread) {
      Random random(seed + 1 + thread);
      Group& group = groups[shared ? 0 : thread];
      for (size_t index = 0; index < kPairsOfAThread; ++index) group.pair(thread, index).connect();
      const auto take_steps = [&] {
        for (int steps = 0; steps < 200; ++steps) group.step(thread, random);
      };
      if (groups_move)
        eventually("a shard is added", [&] { return take_steps(), epoll_descriptors() > on_one_shard; });
      const auto end = Clock::now() + 300ms;
      do {
        take_steps();
      } while (Clock::now() < end);
      for (size_t index = 0; index < kPairsOfAThread; ++index)
        group.end(thread, group.pair(thread, index), random);
    });
    groups.front().check_srq();
  }
};

// Threads that contend move to shards of their own, and each handshake brings them back.
TEST_P(RandomTraffic, OnEvdsOfEachThreadsOwn) { run(false); }
TEST_P(RandomTraffic, OnSharedEvdsAndAnSrq) { run(true); }

ON_EVERY_ADAPTER(RandomTraffic);

}  // namespace
}  // namespace redat::test
