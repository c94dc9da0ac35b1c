// Long streams between two processes that both poll, which is when the transports take their fastest paths.
#include "tests/support/fixture.h"

#include <atomic>

namespace redat::test {
namespace {

struct Shape {
  size_t size;
  uint64_t window;
  uint64_t count;
};

void poll_for(DAT_EVD_HANDLE evd, uint64_t id, Where where = {}) {
  DAT_EVENT event;
  for (const auto deadline = Clock::now() + kPatience; dat_evd_dequeue(evd, &event) != DAT_SUCCESS;) {
    require(Clock::now() < deadline, "a completion comes", where);
    std::this_thread::yield();
  }
  require(completion_of(event).status == DAT_DTO_SUCCESS, "it is a success", where);
  require(completion_of(event).user_cookie.as_64 == id, "it is the next in order", where);
}

// Message `id` carries the pattern `id % (window + 1)`, so that neighbours in a slot differ.
void send_streams(Parent& parent) {
  Side side(parent.place);
  const Endpoint endpoint = side.endpoint();
  parent.connect(endpoint);
  for (;;) {
    const auto [size, window, count] = parent.get<Shape>();
    const Buffer source = side.buffer((window + 1) * size);
    for (uint64_t slot = 0; slot <= window; ++slot) source.part(slot, size).fill(slot);
    for (uint64_t id = 0; id < count + window; ++id) {
      if (id >= window) poll_for(endpoint.request_evd, id - window);
      if (id < count) endpoint.send(source.part(id % (window + 1), size), id);
    }
    parent.signal();
  }
}

class Stream : public TwoSides {
 protected:
  void SetUp() override {
    client = a.endpoint();
    peer.accept(a, client);
  }

  // A slot stays unposted for a whole window after it is cleared, so that a late write shows.
  void receive(const Shape& shape) {
    const auto [size, window, count] = shape;
    SCOPED_TRACE(std::to_string(size) + " bytes");
    const Buffer sink = a.buffer(2 * window * size);
    const auto slot = [&](uint64_t id) { return sink.part(id % (2 * shape.window), shape.size); };
    peer.put(shape);
    for (uint64_t id = 0; id < count + window; ++id) {
      if (id >= window) {
        poll_for(client.recv_evd, id - window);
        REQUIRE(slot(id - window).holds((id - window) % (window + 1)));
        slot(id - window).clear();
      }
      REQUIRE(slot(id).is_clear());
      if (id >= count) continue;
      const size_t cut = id % 7 * size / 7;
      client.recv(id % 3 == 0 ? Segments{slot(id).first(cut), slot(id).from(cut)} : Segments{slot(id)}, id);
    }
    peer.await();
  }

  Peer peer{target.far, send_streams};
};
ON_EVERY_ADAPTER(Stream);

TEST_P(Stream, SmallMessagesArriveWholeAndInOrder) {
  for (const size_t size : {1, 8, 40, 41, 1000, 1300}) receive({size, 100, 600});
}

TEST_P(Stream, LargeMessagesArriveWholeAndInOrder) {
  for (const size_t size : {16 * kKiB - 1, 16 * kKiB + 1, 32 * kKiB, 100 * kKiB + 3}) receive({size, 4, 20});
}

TEST_P(Stream, ASenderThatIsStoppedAgainAndAgainLosesNothingAndWritesNothingLate) {
  std::atomic<bool> done = false;
  Worker stopper([&] {
    for (int stops = 0; stops < 200 && !done; ++stops) {
      peer.stop();
      std::this_thread::sleep_for(500us);
      peer.resume();
      std::this_thread::sleep_for(500us);
    }
  });
  receive({64 * kKiB, 4, 100});
  done = true;
  stopper.join();
}

}  // namespace
}  // namespace redat::test
