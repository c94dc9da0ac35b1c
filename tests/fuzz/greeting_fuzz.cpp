// The first bytes on a software connection. The first byte sets the size of the pieces in which they arrive.
#include <sys/socket.h>

#include "ia/soft/setup/handshake.h"
#include "tests/fuzz/software_host.h"

namespace {

using namespace redat;
using fuzz::require;
using ia::soft::GreetingReader;
using Result = GreetingReader::Result;
namespace wire = ia::wire;

bool is_sound(fuzz::Bytes input) {
  wire::Greeting greeting;
  if (input.size() < sizeof greeting) return false;
  std::memcpy(&greeting, input.data(), sizeof greeting);
  return greeting.magic == wire::kMagic && greeting.version == wire::kVersion &&
         greeting.data_size <= greeting.data.size();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const fuzz::Bytes input = std::as_bytes(std::span(data, size)).subspan(1);
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "socketpair");
  const ia::soft::Stream own{ia::Fd(ends[0])};
  const ia::Fd peer(ends[1]);

  GreetingReader reader;
  Result result = Result::incomplete;
  for (fuzz::Bytes rest = input; result == Result::incomplete; result = reader.read(own)) {
    const size_t piece = std::min<size_t>(data[0] + 1U, rest.size());
    require(piece == 0 ? shutdown(peer.get(), SHUT_WR) == 0 : send(peer.get(), rest.data(), piece, 0) > 0,
            "the peer sends");
    rest = rest.subspan(piece);
  }

  require((result == Result::complete) == is_sound(input), "a sound greeting, and no other, is taken");
  require(reader.problem.empty() == (result == Result::complete), "a failure has a reason");
  if (result != Result::complete) return 0;
  require(std::memcmp(&reader.greeting, input.data(), sizeof reader.greeting) == 0, "the greeting is intact");
  const ia::Address sender = ia::soft::sender_of(reader.greeting);
  const wire::Greeting echo =
      ia::soft::make_greeting(wire::Kind::accept, sender, ia::soft::data_of(reader.greeting));
  require(ia::soft::sender_of(echo).text() == sender.text(), "an address survives a round trip");
  return 0;
}
