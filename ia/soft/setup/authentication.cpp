#include "ia/soft/setup/authentication.h"

#include <cstring>

#include "ia/soft/setup/handshake.h"

namespace redat::ia::soft {
namespace {

using Result = Authentication::Result;
using State = tls::Session::State;

// Bounds what a stranger can make us read. redat's own handshake takes under 1 KiB each way.
constexpr std::size_t kMostInput = 8 << 10;

}  // namespace

Result Authentication::advance(Stream& stream) {
  tls::HandshakeStep* const step = ticket_.step();
  if (step == nullptr) return Result::incomplete;
  if (step->state == State::wrong_key && !has_spoken_)
    return refuse(stream, wire::kWrongKey, "the peer's key is not in this side's key file");
  if (!step->output.empty()) {
    has_spoken_ = true;
    const int error = stream.send_message(std::exchange(step->output, {}));
    if (error != 0 && step->state != State::failed)
      return give_up({EndReason::refused, error, errno_text(error)});
  }
  if (step->state == State::needs_input) return take_input(stream, *step);
  if (step->state != State::done)
    return give_up({EndReason::refused, EPROTO, std::string("the TLS handshake failed: ") + step->problem});

  auto records = std::make_unique<tls::Records>(step->secrets.outgoing, step->secrets.incoming);
  records->take(step->input);
  stream.secure(std::move(records));
  return Result::complete;
}

Result Authentication::take_input(const Stream& stream, tls::HandshakeStep& step) {
  if (received_ >= kMostInput) return give_up({EndReason::refused, EPROTO, "the TLS handshake is too long"});
  std::array<std::byte, 2048> block;
  const auto [count, error] = stream.receive(block);
  if (error == EAGAIN) return Result::incomplete;
  if (count == 0) {
    return give_up({error == ETIMEDOUT ? EndReason::unreachable : EndReason::refused, error,
                    error != 0 ? errno_text(error) : "the peer closed the connection during the handshake"});
  }
  const Bytes bytes = Bytes(block).first(count);
  if (std::exchange(received_, received_ + count) == 0 && bytes.front() != wire::kTlsStart)
    return take_greeting(stream, bytes);
  step.input.assign(bytes.begin(), bytes.end());
  ticket_.submit();
  return Result::incomplete;
}

// The peer sent a plain greeting in place of TLS. It is not authenticated, so it only chooses the failure's
// wording, or makes the client retry a busy listener.
Result Authentication::take_greeting(const Stream& stream, Bytes bytes) {
  wire::Greeting greeting;
  greeting.magic = 0;
  std::memcpy(static_cast<void*>(&greeting), bytes.data(), std::min(bytes.size(), sizeof greeting));
  if (greeting.magic != wire::kMagic)
    return give_up(
        {EndReason::refused, EPROTO, "the peer is not redat, or did not take up the TLS handshake"});
  if (role_ == tls::Role::server)
    return refuse(stream, wire::kNeedsKey, "the peer has no key, and this side has one (REDAT_KEY_FILE)");
  if ((greeting.flags & (wire::kWrongKey | wire::kBusy)) != 0) return give_up(refusal(greeting));
  return give_up(
      {EndReason::refused, EKEYREJECTED, "the peer has no key, and this side has one (REDAT_KEY_FILE)"});
}

Result Authentication::refuse(const Stream& stream, std::uint16_t flag, const char* reason) {
  send_refusal(stream, flag);
  return give_up({EndReason::refused, EKEYREJECTED, reason});
}

Result Authentication::give_up(Ending why) {
  ending = std::move(why);
  return Result::failed;
}

}  // namespace redat::ia::soft
