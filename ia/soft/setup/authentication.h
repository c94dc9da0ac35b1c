// The TLS handshake on a stream, before its greetings.
#pragma once

#include "ia/link.h"
#include "ia/soft/setup/stream.h"
#include "ia/soft/tls/handshakes.h"

namespace redat::ia::soft {

class Authentication {
 public:
  enum class Result { incomplete, complete, failed };

  // Call advance() when the socket has input, and from `on_stepped`.
  Authentication(tls::Handshakes& handshakes, tls::Role role, std::function<void()> on_stepped)
      : role_(role), ticket_(handshakes, role, std::move(on_stepped)) {}

  // A client calls this first, and connects its socket from `on_stepped`, once its hello is ready.
  void prepare() { ticket_.submit(); }
  // When it is complete, the stream is secured. A server that fails has told its client why.
  Result advance(Stream& stream);

  // Whether this side has sent anything, which a server does only for a hello that was made with the key. It
  // may be a replay.
  bool has_spoken() const { return has_spoken_; }
  // Whether it is this side, and not the peer, that has work to do.
  bool is_working() { return ticket_.step() == nullptr; }
  const tls::Secrets& secrets() { return ticket_.step()->secrets; }

  Ending ending;  // after a failure; EKEYREJECTED if the keys do not match

 private:
  Result take_input(const Stream& stream, tls::HandshakeStep& step);
  Result take_greeting(const Stream& stream, Bytes bytes);
  Result refuse(const Stream& stream, std::uint16_t flag, const char* reason);
  Result give_up(Ending why);

  tls::Role role_;
  tls::Handshakes::Ticket ticket_;
  std::size_t received_ = 0;
  bool has_spoken_ = false;
};

}  // namespace redat::ia::soft
