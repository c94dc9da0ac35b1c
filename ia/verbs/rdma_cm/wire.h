// What travels in rdma_cm's private data. A connection's request and accept carry the consumer's bytes alone.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace redat::ia::verbs {

// Begins a consumer's reject, as in the stock library. A reject without it came from a provider or a kernel.
constexpr std::array<std::byte, 4> kRejectMark{std::byte{2}, std::byte{0}, std::byte{2}, std::byte{0}};

// The room for private data in each message.
constexpr std::size_t kRequestRoom = 56;
constexpr std::size_t kRejectRoom = 148;
constexpr std::size_t kIwarpRoom = 228;  // some devices keep a part of the 255 bytes for themselves
constexpr std::size_t kLookupRoom = 180;
constexpr std::size_t kLookupReplyRoom = 136;

// Begins a datagram endpoint's lookup. rdma_cm tells only the active side how to reach the other, so this
// gives the passive side the same path to use in reverse. Integers are big-endian.
struct LookupHeader {
  static constexpr std::uint8_t kVersion = 1;

  std::uint8_t version;
  std::uint8_t data_size;
  std::uint16_t source_lid;
  std::uint32_t queue_pair;
  std::uint8_t service_level;
  std::uint8_t traffic_class;
  std::uint8_t hop_limit;
  std::uint8_t rate;
  std::uint32_t flow_label;
  ibv_gid source_gid;
  ibv_gid destination_gid;
};
static_assert(sizeof(LookupHeader) == 48);

}  // namespace redat::ia::verbs
