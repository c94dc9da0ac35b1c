#include "ia/soft/shm/ring.h"

#include <gtest/gtest.h>

#include <random>
#include <thread>

namespace redat::ia::shm {
namespace {

constexpr std::size_t kHead = 16;

class Ring : public testing::Test {
 protected:
  Ring() {
    writer.attach(shared->rings[0].data(), 7 * kRingSize, shared->sides[0].consumed);
    reader.attach(shared->rings[0].data(), 7 * kRingSize, shared->sides[0].consumed);
  }

  // The head holds the size and the number, and the payload the number's low byte.
  bool write(std::uint64_t size, bool in_stream) {
    return writer.write(kHead, size, in_stream, [&](std::byte* head, std::byte* payload) {
      EXPECT_LE(payload + size, shared->rings[1].data());
      std::memset(payload, static_cast<int>(written % 256), size);
      soft::store(head, std::array{size, written++});
    });
  }
  bool read() {
    const std::byte* const head = reader.peek();
    if (head == nullptr) return false;
    const auto [size, number] = soft::load<std::array<std::uint64_t, 2>>(head);
    const std::byte* const payload = reader.payload(kHead, size);
    EXPECT_EQ(number, taken++);
    EXPECT_EQ(std::count(payload, payload + size, static_cast<std::byte>(number)), size);
    reader.advance(kHead, size);
    reader.publish();
    return true;
  }
  static std::size_t any_size(std::mt19937& random) {
    return random() % (kLargestPayload + 1) >> random() % 16;
  }

  const std::unique_ptr<Layout> shared = std::make_unique<Layout>();
  RingWriter writer;
  RingReader reader;
  std::uint64_t written = 0, taken = 0;
};

TEST_F(Ring, RecordsOfEverySizeArriveWholeWhateverTheLead) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    for (auto count = random() % 200 >> random() % 8;
         count > 0 && write(any_size(random), random() % 2 == 0);)
      --count;
    for (auto count = random() % 200 >> random() % 8; count > 0 && read();) --count;
  }
  while (read()) continue;
  EXPECT_EQ(taken, written);
  EXPECT_GT(writer.position(), 20 * kRingSize);
}

TEST_F(Ring, AWriterLacksRoomOnlyWhileMostOfTheRingIsUnread) {
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    while (write(any_size(random), random() % 2 == 0)) continue;
    EXPECT_GT(writer.position() - reader.position(), kRingSize / 2);
    for (auto count = random() % 100; count > 0 && read();) --count;
  }
}

TEST_F(Ring, LightTrafficKeepsToItsFirstPages) {
  for (int round = 0; round < 5000; ++round) ASSERT_TRUE(write(round % 2 == 0 ? 8 : 4096, false) && read());
  EXPECT_FALSE(writer.has_spread());
}

TEST_F(Ring, TwoThreadsNeedNoOtherSynchronisation) {
  constexpr std::uint64_t kCount = 5000;
  const std::jthread producer([&] {
    std::mt19937 random(3);
    for (const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
         written < kCount && std::chrono::steady_clock::now() < deadline;) {
      if (!write(any_size(random), true)) std::this_thread::yield();
    }
  });
  for (const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1); taken < kCount;) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    if (!read()) std::this_thread::yield();
  }
}

}  // namespace
}  // namespace redat::ia::shm
