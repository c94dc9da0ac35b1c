#include "ia/soft/setup/handshake.h"

#include <cerrno>

#include "ia/os/cancellation.h"
#include "ia/os/error.h"
#include "ia/soft/setup/authentication.h"

namespace redat::ia::soft {

wire::Greeting make_greeting(wire::Kind kind, const Address& sender, Bytes data) {
  wire::Greeting greeting;
  greeting.kind = kind;
  greeting.ip_version = sender.family() == AF_INET ? 4 : 6;
  greeting.port = sender.port();
  greeting.host = sender.host();
  greeting.data_size = static_cast<std::uint16_t>(data.size());
  std::copy(data.begin(), data.end(), greeting.data.begin());
  return greeting;
}

Address sender_of(const wire::Greeting& greeting) {
  return Address()
      .with_host(greeting.ip_version == 6 ? AF_INET6 : AF_INET, greeting.host)
      .with_port(greeting.port);
}

void add_process(const Host& host, wire::Greeting& greeting) {
  greeting.pid = host.process.pid;
  greeting.rank_plus_one = host.process.rank_plus_one;
}

// Behind a NAT or a tunnel, the dialed address always differs from ours. So a difference counts only if the
// caller and that address are on this host's subnet, where there is neither.
bool is_misled(const wire::Greeting& request, const Address& own) {
  const Address dialed = own.with_host(own.family(), request.dialed_host);
  if (dialed.same_host(own) && request.dialed_port == own.port()) return false;
  return !dialed.is_loopback() && are_on_own_subnet(dialed, sender_of(request));
}

void send_refusal(const Stream& stream, std::uint16_t flags) {
  wire::Greeting greeting = make_greeting(wire::Kind::refuse, {}, {});
  greeting.flags = flags;
  send_greeting(stream, greeting);
}

Ending refusal(const wire::Greeting& greeting) {
  if ((greeting.flags & wire::kBusy) != 0)
    return {EndReason::busy, EAGAIN, "the listener has too many clients"};
  if ((greeting.flags & wire::kMisled) != 0)
    return {EndReason::refused, EKEYREJECTED,
            "the network led the call to another address or port than it dialed"};
  if ((greeting.flags & wire::kNeedsKey) != 0)
    return {EndReason::refused, EKEYREJECTED, "the peer has a key, and this side has none (REDAT_KEY_FILE)"};
  if ((greeting.flags & wire::kWrongKey) != 0)
    return {EndReason::refused, EKEYREJECTED,
            "this side's key is not in the peer's key file: copy ~/.config/redat/key, or the file that "
            "REDAT_KEY_FILE names, from one host to all the others"};
  return {EndReason::refused, 0,
          "the peer refused the request: its queue is full, its accept failed, or its service point or "
          "adapter has gone"};
}

GreetingReader::Result GreetingReader::read(const Stream& stream) {
  const iovec part{reinterpret_cast<std::byte*>(&greeting) + received_, sizeof greeting - received_};
  const auto [count, code] = stream.receive({&part, 1}, &passed);
  if (code == EBADMSG) return give_up(code, kBadRecord);
  if (code != 0) return code == EAGAIN ? Result::incomplete : give_up(code, errno_text(code));
  if (count == 0) return give_up(0, "the peer closed the connection during the handshake");
  received_ += count;

  if (static_cast<std::byte>(greeting.magic) == wire::kTlsStart && (greeting.magic >> 8 & 0xff) == 3)
    return give_up(EKEYREJECTED, "the peer has a key, and this side has none (REDAT_KEY_FILE)");
  // Fields that have not arrived still hold valid values.
  if (greeting.magic != wire::kMagic) return give_up(EPROTO, "the peer is not redat: wrong magic number");
  if (greeting.version != wire::kVersion) {
    return give_up(EPROTO, "the peer speaks wire version " + std::to_string(greeting.version) + ", not " +
                               std::to_string(wire::kVersion) +
                               ": both sides need the same release of redat");
  }
  if (greeting.data_size > wire::kMostPrivateData)
    return give_up(EPROTO, "the private data's length is above the limit");
  // With edge triggering, a close that came with the first part would go unseen.
  return received_ == sizeof greeting ? Result::complete : read(stream);
}

GreetingReader::Result GreetingReader::give_up(int code, std::string text) {
  error = code;
  problem = std::move(text);
  return Result::failed;
}

ClientHandshake::ClientHandshake(Engine& engine, Watch& watch, Stream& stream, Dialed dialed,
                                 const wire::Greeting& request, Accepted accepted, Ended ended,
                                 Secured secured)
    : watch_(watch),
      stream_(stream = std::move(dialed.stream)),
      remote_(dialed.ends.remote),
      objection_(dialed.objection),
      request_(request),
      accepted_(std::move(accepted)),
      ended_(std::move(ended)),
      secured_(std::move(secured)),
      soon_(engine) {
  if (dialed.handshakes != nullptr && !dialed.failure) {
    authentication_ =
        std::make_unique<Authentication>(*dialed.handshakes, tls::Role::client, [this] { advance_or_end(); });
    undialed_ = dialed.destination;
    request_.dialed_host = dialed.destination.host();
    request_.dialed_port = dialed.destination.port();
    authentication_->prepare();
    return;
  }
  // A local connect has finished by now, as a rule.
  const int error = dialed.failure || objection_ != nullptr ? EAGAIN : use_connection();
  if (error != 0 && error != EAGAIN) dialed.failure = connect_failure(error, remote_);
  if (dialed.failure) {
    soon_.start({}, [this, ending = *dialed.failure] { end(ending); });
    return;
  }
  connected_ = error == 0;
  start_watching();
}

void ClientHandshake::start_watching() {
  watch_.start(stream_.fd(), connected_ ? kInputEdges : kInputEdges | EPOLLOUT,
               [this](std::uint32_t) { return advance_or_end(); });
}

ClientHandshake::~ClientHandshake() = default;

bool ClientHandshake::advance_or_end() {
  const Ended give_up = ended_;  // the ClientHandshake may be gone by the time it is needed
  try {
    return advance();
  } catch (const std::bad_alloc&) {
    give_up(out_of_memory());
  } catch (const Error& error) {
    give_up(ending_of(EndReason::failed, 0, error.what()));
  }
  return true;
}

// Returns EAGAIN until the socket has connected, then 0 or the errno value of its failure. Without TLS, it
// also sends the request.
int ClientHandshake::use_connection() {
  if (authentication_ || objection_ != nullptr) {
    if (const int error = connect_status(stream_.fd())) return error;
    if (authentication_ || objection_(stream_) != nullptr) return 0;
  }
  return send_greeting(stream_, request_);
}

bool ClientHandshake::authenticate() {
  const Authentication::Result result = authentication_->advance(stream_);
  if (result == Authentication::Result::incomplete) return false;
  const std::unique_ptr<Authentication> over = std::move(authentication_);
  if (result == Authentication::Result::failed) {
    end(over->ending);
    return true;
  }
  if (secured_) secured_(over->secrets());
  if (const int error = send_greeting(stream_, request_)) end({EndReason::refused, error, errno_text(error)});
  return true;
}

bool ClientHandshake::advance() {
  if (undialed_) {
    Address local;
    if (const auto failure = start_connect(stream_.fd(), *std::exchange(undialed_, {}), local)) {
      end(*failure);
      return true;
    }
    start_watching();
  }
  if (!connected_) {
    const int error = use_connection();
    if (error == EAGAIN) return false;
    connected_ = error == 0;
    watch_.change(kInputEdges);
    if (error != 0) {
      end(connect_failure(error, remote_));
    } else if (const char* const objection = objection_ != nullptr ? objection_(stream_) : nullptr) {
      end({EndReason::refused, EPROTONOSUPPORT, objection});
    } else if (authentication_) {
      authenticate();
    }
    return true;
  }
  if (authentication_) return authenticate();
  const GreetingReader::Result result = reader_.read(stream_);
  if (result == GreetingReader::Result::incomplete) return false;
  if (result == GreetingReader::Result::failed) {
    end({reader_.error == ETIMEDOUT ? EndReason::unreachable : EndReason::refused, reader_.error,
         reader_.problem});
    return true;
  }
  GreetingReader answer = std::exchange(reader_, {});
  if (answer.greeting.kind == wire::Kind::accept) {
    const Accepted accepted = accepted_;
    accepted(answer);
  } else if (answer.greeting.kind == wire::Kind::reject) {
    end({EndReason::rejected, 0, "the peer's application rejected the request", data_of(answer.greeting)});
  } else if (answer.greeting.kind != wire::Kind::refuse) {
    end({EndReason::refused, EPROTO, "the peer broke the protocol: its greeting is not an answer"});
  } else {
    end(refusal(answer.greeting));
  }
  return true;
}

void ClientHandshake::end(const Ending& ending) {
  watch_.stop();
  const Ended ended = ended_;
  ended(ending);
}

}  // namespace redat::ia::soft
