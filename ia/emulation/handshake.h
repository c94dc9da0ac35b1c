// Sending and receiving greetings on a stream socket.
#pragma once

#include <functional>
#include <string>

#include "ia/emulation/socket_transport.h"
#include "ia/emulation/wire.h"

namespace redat::ia::emulation {

constexpr std::uint32_t kInputEdges = EPOLLIN | EPOLLRDHUP | EPOLLET;

wire::Greeting make_greeting(wire::Kind kind, const Address& sender, Bytes data);
Address sender_of(const wire::Greeting& greeting);
inline Bytes data_of(const wire::Greeting& greeting) {
  return Bytes(greeting.data).first(greeting.data_size);
}
inline bool names_datagram_endpoint(const wire::Greeting& greeting) {
  return greeting.datagram_port != 0 && greeting.datagram_token != 0;
}

// Returns 0 or an errno value. A new socket always has room for all of it.
int send_greeting(const Stream& stream, const wire::Greeting& greeting, const Fd& passed = {});

// What an errno value from a connect means to the connection manager.
Ending connect_failure(int error, const Address& remote);

class GreetingReader {
 public:
  enum class Result { incomplete, complete, failed };

  // Reads no further than the greeting's end.
  Result read(const Stream& stream);

  wire::Greeting greeting;
  Fd passed;
  int error = 0;  // after a failure: an errno value, or 0 if the peer just closed
  std::string problem;

 private:
  Result give_up(int code, std::string text);

  std::size_t received_ = 0;
};

// The active side: waits for the socket to connect, sends a request, and reads the answer.
class Call {
 public:
  // Either handler may destroy the Call. Neither runs inside the constructor. A Call that outlives an accept
  // reads the next answer.
  using Accepted = std::function<void(GreetingReader& answer)>;
  using Ended = std::function<void(const Ending& ending)>;

  // It takes the dialed socket into `stream`. The caller keeps that and the watch, and may go on using them.
  Call(Engine& engine, Watch& watch, Stream& stream, Dialed dialed, const wire::Greeting& request,
       Accepted accepted, Ended ended);

  bool awaits_host() const { return !sent_ && !soon_.running(); }
  const wire::Greeting& request() const { return request_; }

 private:
  bool advance();
  bool send_request();
  void end(const Ending& ending);

  Watch& watch_;
  const Stream& stream_;
  Address remote_;
  bool sent_ = false;
  wire::Greeting request_;
  GreetingReader reader_;
  Accepted accepted_;
  Ended ended_;
  Timer soon_;
};

}  // namespace redat::ia::emulation
