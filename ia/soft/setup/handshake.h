// Sending and receiving greetings on a stream socket.
#pragma once

#include <functional>
#include <string>

#include "ia/soft/protocol/wire.h"
#include "ia/soft/socket_transport.h"

namespace redat::ia::soft {

class Authentication;

wire::Greeting make_greeting(wire::Kind kind, const Address& sender, Bytes data);
Address sender_of(const wire::Greeting& greeting);
// For the operator, in a connection's request or accept.
void add_process(const Host& host, wire::Greeting& greeting);
inline state::Peer process_of(const wire::Greeting& greeting) {
  return {greeting.pid, greeting.rank_plus_one};
}
// Whether the network has led a request to this socket that was meant for another.
bool is_misled(const wire::Greeting& request, const Address& own);
inline Bytes data_of(const wire::Greeting& greeting) {
  return Bytes(greeting.data).first(greeting.data_size);
}
inline bool names_datagram_endpoint(const wire::Greeting& greeting) {
  return greeting.datagram_port != 0 && greeting.datagram_token != 0;
}

// As Stream::send_message.
inline int send_greeting(const Stream& stream, const wire::Greeting& greeting, const Fd& passed = {}) {
  return stream.send_message(std::as_bytes(std::span(&greeting, 1)), passed);
}
// send_refusal() sends a refusal that has only flags, and refusal() turns a received one into an Ending.
void send_refusal(const Stream& stream, std::uint16_t flags);
Ending refusal(const wire::Greeting& greeting);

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

// The active side: waits for the socket to connect, secures it if need be, sends a request, and reads the
// answer.
class ClientHandshake {
 public:
  // Either handler may destroy the ClientHandshake. Neither runs inside the constructor. A ClientHandshake
  // that outlives an accept reads the next answer.
  using Accepted = std::function<void(GreetingReader& answer)>;
  using Ended = std::function<void(const Ending& ending)>;
  // Called once TLS is up, before the request is sent. It must not destroy the ClientHandshake.
  using Secured = std::function<void(const tls::Secrets& secrets)>;

  // It takes the dialed socket into `stream`. The caller keeps that and the watch, and may go on using them.
  ClientHandshake(Engine& engine, Watch& watch, Stream& stream, Dialed dialed, const wire::Greeting& request,
                  Accepted accepted, Ended ended, Secured secured = {});
  ~ClientHandshake();

  bool awaits_host() const { return !connected_ && !soon_.running(); }
  const wire::Greeting& request() const { return request_; }

 private:
  void start_watching();
  bool advance_or_end();
  bool advance();
  int use_connection();
  bool authenticate();
  void end(const Ending& ending);

  Watch& watch_;
  Stream& stream_;
  Address remote_;
  std::optional<Address> undialed_;
  bool connected_ = false;
  const char* (*objection_)(const Stream& stream);
  std::unique_ptr<Authentication> authentication_;  // until the request is sent
  wire::Greeting request_;
  GreetingReader reader_;
  Accepted accepted_;
  Ended ended_;
  Secured secured_;
  Timer soon_;
};

}  // namespace redat::ia::soft
