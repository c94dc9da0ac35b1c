#pragma once

#include "ia/soft/protocol/protocol.h"
#include "ia/soft/setup/socket_link.h"

namespace redat::ia::soft {

// A link that runs the protocol once its handshake is over.
class FramedLink : public SocketLink, public Source, protected Medium {
 public:
  void receive_posted() override;
  std::uint32_t bind(Window& window, const Binding& binding) override {
    return protocol_.bind(window, binding);
  }
  // The peer acknowledges suppressed requests too, only less promptly.
  void drain() override { push(); }
  void suspend() noexcept override { watch_.suspend(); }
  bool move_to(Engine& engine) noexcept override;
  void close() noexcept override;

 protected:
  // `budget` is how much may be sent in one turn.
  FramedLink(Host& host, LinkOwner& owner, WorkOwner& work, Cost cost, std::size_t budget);

  // Starts watching the socket for frames, in the handshake's place.
  virtual void open() = 0;
  // Gets the queued frames to the peer: rings the doorbell, or writes to the socket.
  virtual void push() = 0;
  // Tells the peer. Under the main shard's lock.
  virtual void shut(const wire::Frame& bye) noexcept = 0;

  // Runs `step`, and returns its result. Everything that may end the link or call its owner must run through
  // here. The link's end is put off until the step is over, so that no callback unmaps the ring or closes the
  // socket under its caller.
  [[gnu::always_inline]] bool turn(const auto& step) {
    bool found = true;
    in_turn_ = true;
    try {
      found = step();
    } catch (const std::bad_alloc&) {
      protocol_.fail(ENOMEM, "out of memory");  // the step may be half done
    }
    in_turn_ = false;
    if (!protocol_.is_open()) [[unlikely]] {
      end_turn();
    }
    return found;
  }

  // After input: reports its completions, and sends or defers the acknowledgements and responses that it
  // calls for. Returns whether any frame was sent.
  [[gnu::always_inline]] bool respond() {
    protocol_.settle();
    if (!protocol_.is_open()) [[unlikely]] {
      return false;
    }
    // While callers poll, an acknowledgement waits to ride on their reply.
    if (const Protocol::Urgency urgency = protocol_.ack_urgency(); urgency != Protocol::Urgency::never) {
      const bool awaited = urgency != Protocol::Urgency::eventually;
      if (urgency == Protocol::Urgency::now || (awaited && !engine().polling())) {
        protocol_.acknowledge();
      } else {
        defer(awaited ? Due::when_idle : Due::at_tick);
      }
    }
    return protocol_.has_output() && transmit();
  }
  bool transmit();
  // The general path for the request just posted.
  void send_request();
  void flush() override;

  Protocol protocol_;
  Timer timer_;  // for the medium's upkeep

 private:
  void start(Bytes private_data) override;
  void end_turn() noexcept;

  enum class Stage : std::uint8_t { open, closing, closed };
  Stage stage_ = Stage::open;
  bool in_turn_ = false;
  const std::size_t budget_;
};

}  // namespace redat::ia::soft
