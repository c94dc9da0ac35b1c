#pragma once

#include "ia/emulation/protocol.h"
#include "ia/emulation/socket_link.h"

namespace redat::ia::emulation {

// A link that runs the protocol once its handshake is over. `Self` is the Medium, and also has open(), which
// takes over the watch; take_turn(), which receives and then responds; and shut(bye).
template <typename Self>
class FramedLink : public SocketLink, public Source {
 public:
  void receive_posted() override { protocol_.receive_posted(); }
  std::uint32_t bind(Window& window, const Binding& binding) override {
    return protocol_.bind(window, binding);
  }
  // The peer acknowledges suppressed requests too, only less promptly.
  void drain() override { self().push(); }

  bool move_to(Engine& engine) noexcept override {
    move_source_to(engine);
    timer_.move_to(engine);
    return watch_.move_to(engine);
  }

  void close() noexcept override {
    if (std::exchange(closing_, true)) return;
    // Acknowledgements that have arrived turn flushes into successes.
    if (protocol_.is_open() && !in_turn_ && !work_.requests.empty()) FramedLink::poll();
    protocol_.stop();
    withdraw();
    timer_.cancel();
    self().shut(protocol_.bye());
    hang_up();
  }

  bool callers_poll() const { return engine().polling(); }

 protected:
  // self() is no valid cast until the medium's constructor has begun.
  FramedLink(Self& medium, Host& host, LinkOwner& owner, WorkOwner& work, Cost cost)
      : SocketLink(host, owner, work),
        Source(host.engine, cost),
        protocol_(medium, host.keys, owner, work),
        timer_(host.engine) {}

  [[gnu::noinline]] bool poll() override {
    in_turn_ = true;
    const bool found = protocol_.or_break([this] { return self().take_turn(); });
    in_turn_ = false;
    return found;
  }
  void flush(bool overdue) override { protocol_.flush(overdue); }

  Protocol<Self> protocol_;
  Timer timer_;  // for the medium's upkeep

 private:
  Self& self() { return static_cast<Self&>(*this); }

  void start(Bytes private_data) override {
    protocol_.start();
    self().open();
    owner_.on_established(private_data);
  }

  bool closing_ = false;
  bool in_turn_ = false;
};

}  // namespace redat::ia::emulation
