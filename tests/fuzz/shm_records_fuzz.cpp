// The records in a shm ring, and stores anywhere in the shared memory; see conversation.h.
#include "ia/soft/shm/mapping.h"
#include "ia/soft/shm/ring.h"
#include "ia/soft/shm/transport.h"
#include "tests/fuzz/conversation.h"

namespace {

using namespace redat;

class OverRing final : public fuzz::Conversation {
  // Without cross-memory attach, since the peer's memory would be the fuzzer's own.
  std::unique_ptr<ia::soft::SocketLink> make_link() override {
    static const ia::shm::Settings settings;
    return ia::shm::make_link(host, *this, *this, settings);
  }

  void join(ia::Fd& offered) override {
    shared_.map(offered, true);
    writer_.attach(shared_->rings[1].data(), shared_->salt, shared_->sides[0].consumed);
  }

  void say(fuzz::Bytes bytes) override {
    writer_.write(bytes.size(), 0, bytes.size() % 2 == 0,
                  [&](std::byte* head, std::byte*) { std::ranges::copy(bytes, head); });
    ring_doorbell();
  }

  // Four bytes choose a word, and eight more are its value.
  void meddle() override {
    std::uint32_t index = 0;
    std::ranges::copy(take(sizeof index), reinterpret_cast<std::byte*>(&index));
    auto* const memory = reinterpret_cast<std::byte*>(shared_.operator->());
    std::ranges::copy(take(8), memory + std::size_t{index} * 8 % sizeof(ia::shm::Layout));
    ring_doorbell();
  }

  void ring_doorbell() const { write_to_socket(std::array<std::byte, 1>{}); }

  ia::shm::Mapping shared_;
  ia::shm::RingWriter writer_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  OverRing().run(std::as_bytes(std::span(data, size)));
  return 0;
}
