// One real link, with a fuzzer as its peer and as its application.
//
// An input is a series of steps. A byte below Step::receive is a length, and that many bytes from the peer
// follow. KEYW, KEYR and KEYB in them stand for the keys of a writable region, a read-only one and a window.
#pragma once

#include <sys/socket.h>

#include "ia/soft/setup/socket_link.h"
#include "tests/fuzz/software_host.h"

namespace redat::fuzz {

class Conversation : public SoftwareHost, public ia::LinkOwner {
 public:
  void run(Bytes bytes) {
    establish();
    std::vector<std::byte> input(bytes.begin(), bytes.end());
    const std::unique_ptr<ia::Window> window = host.keys.create_window(true);
    fill_in(input, "KEYW", writable_->region.remote_key);
    fill_in(input, "KEYR", read_only_->region.remote_key);
    fill_in(input, "KEYB",
            link_->bind(*window, {&read_only_->region, read_only_->region.address, 8,
                                  DAT_MEM_PRIV_REMOTE_READ_FLAG, true}));

    for (rest_ = input; !rest_.empty() && !closed; turn()) act(static_cast<Step>(take(1)[0]));
    peer_.close();
    for (int turns = 0; turns < 10'000 && !closed; ++turns) turn();
    require(closed, "the link ends once its peer has gone");
    static const std::array<std::byte, kReadOnlySize> zeros{};
    require(std::memcmp(read_only_->bytes.data(), zeros.data(), zeros.size()) == 0,
            "a read-only region is not written");
    link_.reset();
  }

 protected:
  virtual std::unique_ptr<ia::soft::SocketLink> make_link() = 0;
  virtual void join(ia::Fd& /*offered*/) {}
  virtual void say(Bytes bytes) = 0;
  // A step of the transport's own.
  virtual void meddle() = 0;

  Bytes take(std::size_t size) {
    const Bytes taken = rest_.first(std::min(size, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  void write_to_socket(Bytes bytes) const { peer_.send(bytes); }

  ia::soft::Stream peer_;

 private:
  enum class Step : std::uint8_t {
    receive = 0xf6,
    send,
    large_send,
    read,
    atomic,
    free_target,
    free_buffer,
    wait,
    meddle,
    close
  };

  void establish() {
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "socketpair");
    ia::soft::Stream own{ia::Fd(ends[0])};
    peer_ = ia::soft::Stream(ia::Fd(ends[1]));
    link_ = make_link();
    link_->answer(own, {}, {}, {});
    ia::soft::GreetingReader accept;
    require(accept.read(peer_) == ia::soft::GreetingReader::Result::complete, "the link accepts");
    join(accept.passed);
    write_to_socket({&ia::wire::kReady, 1});
    turn();
    require(established_, "the link is established");
  }

  void turn() {
    take_turn();
    take_turn();
  }

  void request(ia::Op op, std::initializer_list<const Memory*> parts) {
    if (post(requests, op, parts)) link_->request_posted(requests.back());
  }

  // One segment and two by turns, since they take different paths.
  void receive() {
    if (receives.tail() % 2 == 0 ? post(receives, ia::Op::receive, {buffer_.get()})
                                 : post(receives, ia::Op::receive, {word_.get(), buffer_.get()}))
      link_->receive_posted();
  }

  void act(Step step) {
    switch (step) {
      case Step::receive:
        return receive();
      case Step::send:
        return request(ia::Op::send, {word_.get(), buffer_.get()});
      case Step::large_send:
        return request(ia::Op::send, {large_.get(), large_.get()});
      case Step::read:
        return request(ia::Op::read, {word_.get(), buffer_.get()});
      case Step::atomic:
        return request(ia::Op::fetch_add, {word_.get()});
      case Step::free_target:
        return writable_.reset();
      case Step::free_buffer:
        buffer_ = memory(kBufferSize);
        return;
      case Step::wait:
        return engine.flush();
      case Step::meddle:
        return meddle();
      case Step::close:
        return on_ended({});
    }
    say(take(static_cast<std::size_t>(step)));
  }

  void on_established(Bytes) override {
    require(!std::exchange(established_, true), "it is established once");
  }

  void on_replaced(std::unique_ptr<ia::Link>) override { require(false, "a link with no fallback stays"); }

  // As the connection manager does, this ignores an end that the close itself brings to light.
  void on_ended(const ia::Ending&) override {
    require(!closed, "a closed link reports nothing");
    if (std::exchange(closing_, true)) return;
    link_->close();
    closed = true;
  }

  static constexpr std::uint32_t kBufferSize = 21;
  static constexpr std::uint32_t kReadOnlySize = 20'000;

  std::unique_ptr<Memory> writable_ = memory(100, ia::kRemoteRights);
  std::unique_ptr<Memory> read_only_ = memory(kReadOnlySize, DAT_MEM_PRIV_REMOTE_READ_FLAG);
  std::unique_ptr<Memory> word_ = memory(8);
  std::unique_ptr<Memory> buffer_ = memory(kBufferSize);
  std::unique_ptr<Memory> large_ = memory(70'000);
  std::unique_ptr<ia::soft::SocketLink> link_;
  Bytes rest_;
  bool established_ = false;
  bool closing_ = false;
};

}  // namespace redat::fuzz
