// The byte stream of a TCP connection; see conversation.h.
#include "ia/soft/tcp/transport.h"
#include "tests/fuzz/conversation.h"

namespace {

using namespace redat;

class OverStream final : public fuzz::Conversation {
  std::unique_ptr<ia::soft::SocketLink> make_link() override { return transport_->make_link(*this, *this); }
  void say(fuzz::Bytes bytes) override { write_to_socket(bytes); }

  // The peer reads what it was sent.
  void meddle() override {
    static std::array<std::byte, 64 << 10> ignored;
    while (peer_.receive(ignored).bytes > 0) {
    }
  }

  std::unique_ptr<ia::soft::SocketTransport> transport_ = ia::tcp::make_transport(host);
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  OverStream().run(std::as_bytes(std::span(data, size)));
  return 0;
}
