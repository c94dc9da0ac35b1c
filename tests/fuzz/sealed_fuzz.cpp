// TLS records, sealed datagrams and a handshake's first bytes. A fuzzer cannot make a tag, so each pair of
// input bytes is a message that is sealed for it, and what then happens to it on the way.
#include <set>

#include "ia/soft/tls/records.h"
#include "ia/soft/udp/datagram_keys.h"
#include "tests/fuzz/require.h"

namespace {

using namespace redat;
using fuzz::require;
using Input = std::span<const std::uint8_t>;
using Block = std::vector<std::byte>;

const ia::tls::DatagramKey kKey{{{1}, {2}}, {}};

Block receive_all(ia::tls::Records& records, std::span<const std::byte> wire, std::size_t piece) {
  Block received;
  while (!records.ended()) {
    if (const auto plain = records.plain(); !plain.empty()) {
      received.insert(received.end(), plain.begin(), plain.end());
      records.consume(plain.size());
    } else if (wire.empty()) {
      break;
    } else if (!records.ended()) {
      const std::span<std::byte> room = records.room();
      const std::size_t size = std::min({room.size(), wire.size(), piece});
      std::ranges::copy(wire.first(size), room.begin());
      records.filled(size);
      if (size % 2 == 0) records.prepare();
      wire = wire.subspan(size);
    }
  }
  return received;
}

void try_records(Input input) {
  const ia::tls::TrafficSecret secret{{1}, static_cast<ia::tls::Suite>(input.size() % 2)};
  ia::tls::Records sender(secret, secret, input.size() % 7 + 1), receiver(secret, secret),
      raw(secret, secret);
  ia::ByteQueue wire;
  Block sent;
  std::size_t sound = SIZE_MAX;  // no more than this can arrive
  for (std::size_t at = 0; at + 1 < input.size() && at < 16; at += 2) {
    Block message(std::size_t{input[at]} * input[at] / 2 + 1, std::byte{input[at + 1]});
    const std::size_t first = message.size() * input[at + 1] / 256, start = wire.size();
    const iovec parts[] = {{message.data(), first}, {message.data() + first, message.size() - first}};
    if (input[at + 1] % 2 == 0) sender.prepare();
    sender.seal(parts, wire);
    sent.insert(sent.end(), message.begin(), message.end());
    if (input[at + 1] < 224) continue;
    wire.bytes()[start + (input[at + 1] - 224U) % (wire.size() - start)] ^=
        std::byte{input[at]} | std::byte{1};
    sound = std::min(sound, sent.size() - message.size());
  }
  sent.resize(std::min(sent.size(), sound));
  require(receive_all(receiver, wire.bytes(), input[0] * 97U + 13) == sent,
          "what was not changed arrives, and no more");
  require(receive_all(raw, std::as_bytes(input), 7).empty(), "a stranger's bytes give nothing");
}

void try_datagrams(Input input) {
  constexpr std::size_t kSize = sizeof(ia::wire::Datagram) + 3 + sizeof(ia::wire::Seal);
  static const std::vector<Block> packets = [] {
    ia::soft::DatagramSealer sealer(kKey);
    std::vector<Block> made(256 * 8, Block(kSize));
    for (Block& packet : made) require(sealer.seal(packet), "sealing works");
    return made;
  }();
  ia::soft::DatagramOpener opener(kKey);
  std::set<std::size_t> seen;
  for (std::size_t at = 0; at + 1 < input.size() && at < 64; at += 2) {
    const std::size_t number = input[at] * 8U + input[at + 1] % 8;
    Block packet = packets[number];
    const bool changed = input[at + 1] >= 256 - kSize;
    if (changed) packet[255 - input[at + 1]] ^= std::byte{1};
    const bool fresh = !seen.contains(number) && (seen.empty() || *seen.rbegin() < number + opener.kWindow);
    const bool taken = opener.open(packet) == nullptr;
    require(taken == (fresh && !changed), "a sound datagram is taken once");
    if (taken) seen.insert(number);
  }
  Block raw(std::as_bytes(input).begin(), std::as_bytes(input).end());
  require(opener.open(raw) != nullptr, "a stranger's datagram is dropped");
}

void try_handshake(Input input) {
  ia::tls::Session server(ia::tls::Role::server, {conf::SharedKey{1}});
  Block bytes(std::as_bytes(input).begin(), std::as_bytes(input).end()), answer;
  require(server.advance(bytes, answer) != ia::tls::Session::State::done, "a stranger is not let in");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  ia::tls::Session::load();
  for (const auto attempt : {try_records, try_datagrams, try_handshake}) attempt({data, size});
  return 0;
}
