// Today's libraries in this process, against the first release's in a peer. scripts/with-first-release builds
// those.
#include "tests/support/fixture.h"

#include <cstdlib>
#include <fstream>
#include <set>

namespace redat::test {
namespace {

constexpr const char* kOldFolder = "REDAT_TEST_OLD_LIBRARIES";
// On both sides of each size at which a transport changes its method.
constexpr size_t kSizes[] = {8, 100, 4 * kKiB, 16 * kKiB + 1, 64 * kKiB, 300 * kKiB, kMiB + 3, 4 * kMiB};
constexpr size_t kLargest = 4 * kMiB;
constexpr uint64_t kBurst = 3 * std::size(kSizes);

size_t size_of(uint64_t message) { return kSizes[message * 3 % std::size(kSizes)]; }

// How many of the registry and the provider this process has mapped from the old release.
size_t old_libraries() {
  const std::string folder = std::string(std::getenv(kOldFolder)) + "/";
  std::set<std::string> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string word; maps >> word;) {
    if (word.starts_with(folder)) found.insert(word);
  }
  return found.size();
}

// One process's part. Both run the same steps, and take turns to lead each.
class Party {
 public:
  Party(const Place& place, const Channel& other) : other_(other), side_(place) {}

  void run(bool connects) {
    connects ? other_.connect(endpoint_) : other_.accept(side_, endpoint_);
    for (const bool leads : {connects, !connects}) {
      leads ? transfer_each_size() : serve_each_size();
      leads ? send_burst() : receive_slowly();
    }
    meet();
    if (connects) endpoint_.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    endpoint_.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    endpoint_.expect_silence();
  }

 private:
  void meet() const {
    other_.signal();
    other_.await();
  }

  void receive(uint64_t id, size_t size) const {
    REQUIRE(endpoint_.received(id).transfered_length == size);
    require(incoming_.first(size).holds(id), "the message is intact");
  }

  void transfer_each_size() {
    for (const size_t size : kSizes) {
      const auto window = other_.get<DAT_RMR_TRIPLET>();
      const Buffer memory = outgoing_.first(size);
      endpoint_.send(memory.fill(size), size);
      endpoint_.completed(size);
      endpoint_.write(memory.fill(size + 1), window, 1);
      endpoint_.completed(1);
      meet();
      other_.await();
      endpoint_.read(memory, window, 2);
      endpoint_.completed(2);
      require(memory.holds(size + 2), "the read is intact");
      other_.signal();
    }
  }

  void serve_each_size() {
    for (const size_t size : kSizes) {
      const Buffer window = outgoing_.first(size);
      endpoint_.recv(incoming_, size);
      other_.put(window.remote());
      receive(size, size);
      meet();
      require(window.holds(size + 1), "the write is intact");
      window.fill(size + 2);
      meet();
    }
  }

  // Every send is posted before any receive, with a write behind it that must wait its turn.
  void send_burst() {
    const auto word = other_.get<DAT_RMR_TRIPLET>();
    for (uint64_t id = 0; id < kBurst; ++id) {
      endpoint_.send(side_.buffer(size_of(id)).fill(id), id);
      const Buffer count = side_.buffer(word.segment_length);
      count.set_last_word(id + 1);
      endpoint_.write(count, word, kBurst + id);
    }
    other_.signal();
    for (uint64_t id = 0; id < kBurst; ++id) {
      endpoint_.completed(id);
      endpoint_.completed(kBurst + id);
    }
    other_.signal();
  }

  // One receive at a time, so that the sender is paused and resumed for each message.
  void receive_slowly() {
    const Buffer count = side_.buffer(sizeof(uint64_t));
    other_.put(count.remote());
    other_.await();
    for (uint64_t id = 0; id < kBurst; ++id) {
      std::this_thread::sleep_for(2ms);
      require(count.last_word() <= id, "no write overtakes a send that waits");
      endpoint_.recv(incoming_, id);
      receive(id, size_of(id));
    }
    other_.await();
    REQUIRE(count.last_word() == kBurst);
  }

  const Channel& other_;
  Side side_;
  Endpoint endpoint_ = side_.endpoint();
  Buffer outgoing_ = side_.buffer(kLargest);
  Buffer incoming_ = side_.buffer(kLargest);
};

void run_old_party(Parent& parent) {
  Party party(parent.place, parent);
  REQUIRE(old_libraries() == 2);
  party.run(parent.get<bool>());
}

class FirstRelease : public OnTarget {
 protected:
  void run(bool old_connects) {
    const char* folder = std::getenv(kOldFolder);
    require(folder != nullptr, "the test runs under scripts/with-first-release");
    // Without cross-memory attach, large messages go through the rings.
    for (const char* attach : {"on", "off"}) {
      if (GetParam() != "redat-shm" && attach == std::string("off")) continue;
      const Setting cma("REDAT_SHM_CMA", attach);
      std::optional<Setting> path(std::in_place, "LD_LIBRARY_PATH", folder);
      Peer peer(target.far, run_old_party);
      path.reset();
      peer.put(old_connects);
      Party party(target.near, peer);
      SAME(old_libraries(), 0);
      party.run(!old_connects);
      peer.finish();
    }
  }
};

TEST_P(FirstRelease, ConnectsToUs) { run(true); }
TEST_P(FirstRelease, AcceptsUs) { run(false); }

ON_EVERY_ADAPTER(FirstRelease);

}  // namespace
}  // namespace redat::test
