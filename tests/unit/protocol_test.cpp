// Two Protocols, joined by queues of bytes that the test delivers in any pieces.
#include "ia/soft/protocol/protocol.h"

#include <gtest/gtest.h>

#include <random>

namespace redat::ia::soft {
namespace {

constexpr std::uint32_t kMemory = 1 << 20;

class Party final : public WorkOwner, private Medium {
 public:
  Party() {
    zone = &zone_;
    plain_receives = true;
    requests = WorkQueue(64, 1);
    receives = WorkQueue(64, 1);
    region_ = {&zone_, reinterpret_cast<std::uintptr_t>(memory.data()), kMemory, DAT_MEM_PRIV_ALL_FLAG};
    region_.origin = region_.address;
    registration_ = keys_.register_region(region_);
    regions_.add(region_);
    protocol.start();
  }

  // A write or a read names the same offset at the peer.
  void post(Op op, std::uint32_t offset, std::uint32_t length, const Party* peer = nullptr) {
    WorkQueue& queue = op == Op::receive ? receives : requests;
    queue.next() = {.length = length, .op = op, .segment_count = 1};
    *queue.next().segment_data() = {region_.address + offset, length, region_.local_key};
    if (peer != nullptr) queue.next().remote_address = peer->region_.address + offset;
    if (peer != nullptr) queue.next().remote_key = peer->region_.remote_key;
    queue.push();
    if (op == Op::receive && announces_receives) protocol.receive_posted();
    respond();
  }

  // Returns whether there was anything to hear.
  bool hear(Party& peer, std::size_t most = SIZE_MAX) {
    const std::size_t size = std::min(most, peer.output.size());
    protocol.take(peer.output.bytes().first(size));
    peer.output.consume(size);
    respond();
    return size != 0;
  }

  std::vector<std::uint8_t> memory = std::vector<std::uint8_t>(kMemory);
  std::vector<std::uint32_t> lengths_received;
  std::size_t completed = 0, payload_sent = 0, asks = 0;
  bool starving = false;
  ByteQueue output;

 private:
  void respond() {
    protocol.settle();
    protocol.acknowledge();
    protocol.transmit(SIZE_MAX);
    EXPECT_TRUE(protocol.is_open()) << protocol.ending()->reason;
  }

  bool put(const wire::Head& head, Cursor& payload) override {
    std::memcpy(output.append(wire::head_size(head.frame)), &head, wire::head_size(head.frame));
    payload.gather(output.append(head.frame.size), head.frame.size);
    payload_sent += head.frame.size;
    asks += (head.frame.flags & wire::kAckNow) != 0 ? 1 : 0;
    return true;
  }
  std::uint32_t largest_part(std::uint32_t) const override { return 20'000; }

  void complete_request(DAT_DTO_COMPLETION_STATUS status) override { ADD_FAILURE() << status; }
  void complete_receive(const Arrival& arrival) override {
    lengths_received.push_back(arrival.length);
    receives.pop();
  }
  void complete(std::uint32_t requests_end, std::uint32_t messages) override {
    for (; requests.head() != requests_end; requests.pop()) ++completed;
    for (; messages > 0; --messages) complete_receive({.length = receives.front().length});
  }
  bool take_shared_receive(std::uint32_t) override { return false; }
  void on_datagrams_dropped(const char*, std::uint32_t) override {}
  void on_starving(bool now) override { starving = now; }

  Lock lock_;
  Zone zone_;
  RegionTable regions_;
  MemoryKeys keys_{regions_, lock_};
  Region region_;
  std::unique_ptr<Registration> registration_;

 public:
  Protocol protocol{*this, keys_, *this};
};

class TwoParties : public testing::Test {
 protected:
  TwoParties() { std::generate(a.memory.begin(), a.memory.end(), std::mt19937(1)); }
  void deliver_all() {
    while (b.hear(a) + a.hear(b) != 0) continue;
  }
  bool arrived(std::uint32_t offset, std::uint32_t length) const {
    return std::equal(&a.memory[offset], &a.memory[offset + length], &b.memory[offset]);
  }

  Party a, b;
};

TEST_F(TwoParties, ASmallMessageNeedsNoCreditAndCompletesOnlyOnceItIsPlaced) {
  a.post(Op::send, 0, 100);
  deliver_all();
  EXPECT_TRUE(a.payload_sent == 100 && a.completed == 0 && b.starving &&
              a.protocol.first_without_receive() + 1 == a.protocol.unsent());
  b.post(Op::receive, 0, 200);
  deliver_all();
  EXPECT_TRUE(a.completed == 1 && arrived(0, 100) && !b.starving);
  EXPECT_EQ(a.asks, 0);
}

TEST_F(TwoParties, ALargeMessageWaitsAtItsSenderAndNothingIsSentTwice) {
  a.post(Op::send, 0, kMemory / 2);
  a.post(Op::write, kMemory / 2, 8, &b);
  deliver_all();
  EXPECT_LE(a.payload_sent, wire::kMostHeld);
  EXPECT_FALSE(arrived(kMemory / 2, 8));
  b.post(Op::receive, 0, kMemory / 2);
  deliver_all();
  EXPECT_TRUE(a.completed == 2 && arrived(0, kMemory / 2 + 8));
  EXPECT_EQ(a.payload_sent, kMemory / 2 + 8);
}

TEST_F(TwoParties, AnnouncedReceivesLetALargeMessageGoAtOnce) {
  b.post(Op::receive, 0, kMemory);
  b.post(Op::write, 0, 1, &a);
  a.hear(b);
  a.post(Op::send, 0, kMemory);
  EXPECT_EQ(a.payload_sent, kMemory);
}

TEST_F(TwoParties, AMessageThatIsHeldHidesNoAnswerBehindIt) {
  a.post(Op::send, 0, kMemory / 2);
  b.post(Op::read, kMemory / 2, 50'000, &a);
  deliver_all();
  EXPECT_TRUE(b.completed == 1 && arrived(kMemory / 2, 50'000));
}

TEST_F(TwoParties, AnyMixArrivesInOrderHoweverTheBytesAreCutAndTheReceivesLag) {
  std::mt19937 random(2);
  std::vector<std::uint32_t> sent;
  std::size_t posted = 0, expected = 0;
  const auto expect_one = [&] {
    if (expected < sent.size() + random() % 3 && !b.receives.full())
      ++expected, b.post(Op::receive, 0, kMemory / 4);
  };
  for (int step = 0; step < 200'000 && !HasFailure(); ++step) {
    const auto choice = random() % 16;
    const auto length = static_cast<std::uint32_t>(
        1 + (random() % (kMemory / 4) >> (random() % 50 == 0 ? 0 : 7 + random() % 10)));
    if (choice < 4 && !a.requests.full()) {
      ++posted;
      if (choice < 2) sent.push_back(length);
      a.post(choice < 2 ? Op::send : choice == 2 ? Op::write : Op::read, 0, length, &b);
    } else if (choice < 8) {
      if (step / 2000 % 2 == 0) expect_one();
    } else {
      const std::size_t piece = random() % 40'000 >> random() % 16;
      choice < 12 ? b.hear(a, piece) : a.hear(b, piece);
    }
  }
  for (int round = 0; round < 1000; ++round, deliver_all()) expect_one();
  EXPECT_EQ(a.completed, posted);
  EXPECT_EQ(b.lengths_received, sent);
  EXPECT_GT(sent.size(), 2000);
  EXPECT_TRUE(arrived(0, *std::ranges::max_element(sent)));
}

}  // namespace
}  // namespace redat::ia::soft
