#include "ia/soft/udp/datagram_keys.h"

#include "ia/soft/memory/placement.h"

namespace redat::ia::soft {
namespace {

constexpr std::size_t kOverhead = sizeof(wire::Datagram) + sizeof(wire::Seal);

bool apply(tls::Cipher& cipher, std::uint64_t number, std::span<std::byte> packet) {
  const auto payload = packet.subspan(sizeof(wire::Datagram), packet.size() - kOverhead);
  tls::Cipher::Message message(cipher, number, packet.first(sizeof(wire::Datagram)));
  message.update(payload, payload.data());
  return message.finish(packet.last(tls::kTagSize).data());
}

}  // namespace

bool DatagramSealer::seal(std::span<std::byte> packet) {
  auto header = load<wire::Datagram>(packet.data());
  header.flags |= wire::kSealed;
  header.token = token_;
  std::memcpy(packet.data(), &header, sizeof header);
  store(packet.last(sizeof(wire::Seal)).data(), next_);
  return apply(cipher_, next_++, packet);
}

const char* DatagramOpener::open(std::span<std::byte> packet) {
  if (packet.size() < kOverhead) return "it is too short to be sealed";
  const auto number = load<std::uint64_t>(packet.last(sizeof(wire::Seal)).data());
  const auto in_window = [](std::uint64_t age) {
    return static_cast<std::size_t>(std::min<std::uint64_t>(age, kWindow));
  };
  if (number < next_ && (next_ - 1 - number >= kWindow || seen_[in_window(next_ - 1 - number)]))
    return "it is a replay, or very late";
  if (number == UINT64_MAX || !apply(cipher_, number, packet)) return "it failed its authentication";
  if (number >= next_) seen_ <<= in_window(number + 1 - std::exchange(next_, number + 1));
  seen_.set(in_window(next_ - 1 - number));
  return nullptr;
}

}  // namespace redat::ia::soft
