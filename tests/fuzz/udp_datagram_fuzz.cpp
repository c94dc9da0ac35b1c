// One packet to a real datagram endpoint on loopback. The first byte gives the receive's size, the second
// the padding to add, both in units of 32 bytes. THETOKEN stands for the endpoint's token.
#include <sys/socket.h>

#include "ia/soft/udp/datagrams.h"
#include "tests/fuzz/software_host.h"

namespace {

using namespace redat;
using fuzz::require;
namespace wire = ia::wire;

constexpr std::size_t kRoutingHeader = 40;

struct NoDialer final : ia::soft::LookupDialer {
  std::pair<ia::soft::SocketTransport*, ia::soft::Dialed> dial(const ia::Address&, ia::Multipath) override {
    std::abort();
  }
};

bool is_for(std::uint64_t token, fuzz::Bytes packet) {
  wire::Datagram header;
  if (packet.size() < sizeof header || packet.size() > sizeof header + wire::kMostDatagram) return false;
  std::memcpy(&header, packet.data(), sizeof header);
  return header.magic == wire::kMagic && header.version == wire::kVersion && header.token == token &&
         (header.flags & wire::kSealed) == 0;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2 || size > 32 << 10) return 0;
  fuzz::SoftwareHost owner;
  NoDialer dialer;
  const auto front = owner.memory(3), back = owner.memory(data[0] * 32U + 5);
  const auto endpoint = ia::soft::open_datagrams(owner.host, dialer, owner);
  fuzz::SoftwareHost::post(owner.receives, ia::Op::receive, {front.get(), back.get()});
  wire::Greeting greeting;
  ia::soft::introduce(*endpoint, greeting, false);

  const fuzz::Bytes input = std::as_bytes(std::span(data, size)).subspan(2);
  std::vector<std::byte> packet(input.begin(), input.end());
  packet.resize(packet.size() + std::size_t{data[1]} * 32, std::byte{'p'});
  fuzz::fill_in(packet, "THETOKEN", greeting.datagram_token);
  const ia::Address to = endpoint->info().local;
  const ia::Fd sender(socket(AF_INET, SOCK_DGRAM, 0));
  require(sendto(sender.get(), packet.data(), packet.size(), 0, to.get(), to.size()) >= 0, "sendto");

  const auto deadline = ia::Clock::now() + std::chrono::seconds(15);
  while (owner.dropped == 0 && !owner.receives.empty() && ia::Clock::now() < deadline) owner.take_turn();
  const bool wanted = is_for(greeting.datagram_token, packet);
  require(owner.dropped == (wanted ? 0 : 1) && owner.receives.empty() == wanted,
          "a stray, and nothing else, is dropped");
  if (!wanted) return 0;

  const fuzz::Bytes payload = fuzz::Bytes(packet).subspan(sizeof(wire::Datagram));
  const bool fits = kRoutingHeader + payload.size() <= front->bytes.size() + back->bytes.size();
  require(owner.last_arrival.status == (fits ? DAT_DTO_SUCCESS : DAT_DTO_ERR_LOCAL_LENGTH),
          "the status follows the size");
  require(
      !fits || std::ranges::equal(
                   payload,
                   fuzz::Bytes(back->bytes).subspan(kRoutingHeader - front->bytes.size(), payload.size())),
      "the payload is intact");
  return 0;
}
