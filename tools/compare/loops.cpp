// The loops of loops.h on DAT's sends, on its RDMA writes, or on a bare TCP socket.
#include "tools/compare/loops.h"

#include "tools/compare/loopback.h"
#include "tools/compare/rank.h"

namespace redat::compare {
namespace {

class Sends {
 public:
  using Shared = Meeting;

  Sends(Meeting& meeting, bool client, const std::string& adapter) : rank_(adapter, kLoopBytes, 256) {
    client ? rank_.connect(meeting, 1) : rank_.accept(meeting, 1);
    endpoint_ = &rank_.endpoints.front();
  }

  std::byte* memory() const { return rank_.at(0); }
  void send(size_t offset, size_t size) const { rank_.send(*endpoint_, offset, size); }
  void expect(size_t offset, size_t size) const { rank_.receive(*endpoint_, offset, size); }
  void await_sent() const { Rank::take(rank_.requests); }
  void await_received() const { Rank::take(rank_.receives); }
  void idle() const {
    DAT_EVENT event;
    rank_.connections.dequeue(event);
  }

 protected:
  Rank rank_;
  const tools::Endpoint* endpoint_;
};

// As an MPI does it, the receiver polls an EVD and the message's last word, which counts the messages.
class Writes : public Sends {
 public:
  using Sends::Sends;

  void send(size_t offset, size_t size) {
    rank_.word(offset + size - 8).store(++sent_, std::memory_order_relaxed);
    rank_.write(offset, offset - kSendHalf, size);
  }
  void expect(size_t offset, size_t size) { last_word_ = offset + size - 8; }
  void await_received() {
    ++received_;
    while (rank_.word(last_word_).load(std::memory_order_acquire) < received_) idle();
  }

 private:
  uint64_t sent_ = 0, received_ = 0;
  size_t last_word_ = 0;
};

class BareSocket {
 public:
  struct Shared {
    Loopback loopback{0};
    std::array<tools::UniqueFd, 2> ends{loopback.dial(), loopback.answer()};
  };

  BareSocket(Shared& shared, bool client, const std::string&) : socket_(shared.ends[client].get()) {}

  std::byte* memory() { return memory_->data(); }
  void send(size_t offset, size_t size) {
    for (const size_t end = offset + size; offset < end;)
      offset += moved(::send(socket_, memory() + offset, end - offset, MSG_DONTWAIT));
  }
  void expect(size_t offset, size_t size) { expected_ = {offset, offset + size}; }
  void await_sent() const {}
  void await_received() {
    for (auto [offset, end] = expected_; offset < end;)
      offset += moved(recv(socket_, memory() + offset, end - offset, MSG_DONTWAIT));
  }
  void idle() const {}

 private:
  static size_t moved(ssize_t result) {
    return result < 0 && errno == EAGAIN ? 0 : static_cast<size_t>(check_errno(result, "transfer"));
  }

  int socket_;
  std::unique_ptr<LoopBuffer> memory_ = std::make_unique<LoopBuffer>();
  std::pair<size_t, size_t> expected_;
};

}  // namespace
}  // namespace redat::compare

int main(int argc, char** argv) {
  using namespace redat::compare;
  return run_program(argc, argv, 2, "send|write|socket ADAPTER", [argv](std::array<unsigned, 2> cpus) {
    const std::string kind = argv[1];
    if (kind == "send") return serve_rounds<Sends>(argv[2], cpus);
    if (kind == "write") return serve_rounds<Writes>(argv[2], cpus);
    if (kind == "socket") return serve_rounds<BareSocket>(argv[2], cpus);
    throw std::runtime_error("no such kind: " + kind);
  });
}
